// Package guard says what an installed guard is: its settings, the sidecar and the objects that are rendered from
// them, its record, and how to recognize each of these again.
//
// Settings are one value, and everything is rendered from it. A first install, a change of settings and an upgrade
// all take the same steps, in Template.Inject: read the settings back, apply the flags, strip what an earlier run
// added, and render again. Everything that is added is known by its name, so no release needs code of its own.
//
// To add a setting:
//  1. Add a field to Settings, with a flag tag, and its flag to cmd/replicaguard/settings.go. Run make docs.
//  2. Check its value in validate.go. If it has a default that can be spelled out, clear that in normalized.
//  3. Render the sidecar's argument in sidecar.go, with a constant from names.go.
//  4. Read it back in readArgument, and list it in joinValues if it takes a value.
//  5. If someone may have added that argument by hand already, list it in flagForArgument.
//
// TestEverySettingIsReadBackAsItWasRendered fails until the new field makes the round trip.
package guard
