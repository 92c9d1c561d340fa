// Package guard says what an installed guard is: its settings, the sidecar and the objects that are rendered from
// them, its record, and how to recognize each of these again.
//
// Settings are one value, and everything is rendered from it. A first install, a change of settings and an upgrade
// all take the same steps, in Template.Inject: read the settings back, apply the flags, strip what an earlier run
// added, and render again. Everything that is added is known by its name, so no release needs code of its own.
//
// A new setting is a field of Settings, a flag in cmd/replicaguard/settings.go, an argument in sidecar.go, and a case
// in readback.go.
package guard
