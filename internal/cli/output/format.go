package output

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"

	kubeyaml "sigs.k8s.io/yaml"

	"replicaguard.io/replicaguard/internal/manifest"
	"replicaguard.io/replicaguard/internal/text"
)

// Format is the value of -o. The zero Format is text for a person.
type Format string

// The formats for programs.
const (
	JSON Format = "json"
	YAML Format = "yaml"
)

func (f *Format) String() string { return string(*f) }

// Type names the flag's value in --help.
func (*Format) Type() string { return "json|yaml" }

// Set checks the flag's value.
func (f *Format) Set(value string) error {
	*f = Format(value)
	if *f != JSON && *f != YAML && *f != "" {
		return errors.New("use json or yaml, or leave the flag out for a table")
	}
	return nil
}

// Write prints value in this format, or calls forPerson if the format is for a person.
func (f Format) Write(out io.Writer, value any, forPerson func(*Printer)) error {
	if f == "" {
		printer := NewPrinter(out)
		forPerson(printer)
		return printer.Err()
	}
	data, err := json.MarshalIndent(value, "", "    ")
	if err != nil {
		return err
	}
	encoded := text.SafeJSON(string(data)) + "\n"
	if f == YAML {
		encoded, err = toYAML(string(data))
	}
	if err != nil {
		return err
	}
	_, err = io.WriteString(out, encoded)
	return err
}

// toYAML takes the order of keys and the quoting from kubectl's encoder.
func toYAML(encoded string) (string, error) {
	converted, err := kubeyaml.JSONToYAML([]byte(text.SafeFlowYAML(encoded)))
	if err != nil || !bytes.ContainsFunc(converted, text.IsUnsafe) {
		return string(converted), err
	}
	// kubectl's encoder would print those characters as they are.
	converted, err = manifest.Marshal(json.RawMessage(encoded))
	return string(converted), err
}
