// Package guard says what an installed guard is: its settings, the sidecar and the objects that are rendered from
// them, its record, and how to recognize each of these again.
//
// Settings are one value, and everything is rendered from it. A first install, a change of settings and an upgrade
// all take the same steps, in Template.Inject: read the settings back, apply the flags, strip what an earlier run
// added, and render again. Everything that is added is known by its name, so no release needs code of its own.
//
// To add a setting:
//  1. Add a field to Settings, with a flag tag. Check its value in validate.go. If it has a default that can be
//     spelled out, clear that in normalized.
//  2. Add its flag to cmd/replicaguard/settings.go, or to install.go there if inject has no use for it. A number,
//     a boolean or a map needs orEmpty, so that an empty value unsets it. Run make docs.
//  3. If serve lacks the argument, add it to Options in internal/server, and for a gateway to deploy/chart.
//  4. Render the sidecar's argument in sidecar.go, with a constant from names.go.
//  5. Read it back in readArgument, and list it in joinValues if it takes a value. If readArgument can leave that
//     argument in ExtraArgs, list it in flagForArgument, so that the flag replaces it.
//  6. If a recipe may set it, add it to Defaults and Apply in internal/cli/recipe. If check must know it, add it to
//     Plan and planOf in internal/cli/check.
//
// TestEverySettingIsReadBackAsItWasRendered fails until the new field makes the round trip.
// It does not run serve, so step 3 needs an integration test.
package guard
