// Package server runs the proxy as a process: its listeners, its policy file, its reports and its shutdown.
package server
