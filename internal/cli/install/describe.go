package install

import (
	"replicaguard.io/replicaguard/internal/cli/inject"
	"replicaguard.io/replicaguard/internal/cli/installed"
	"replicaguard.io/replicaguard/internal/cli/manifest"
	"replicaguard.io/replicaguard/internal/cli/output"
)

// printSettings shows each setting that changes, and those that the guard then has.
func (r *Runner) printSettings(p *plan) {
	if old := p.existing.settings; old != nil {
		for _, change := range p.settings.ChangesFrom(*old) {
			r.Out.Line("%s", change)
		}
		for _, w := range p.writes {
			if w.present != nil && w.wanted.HoldsPolicy() {
				r.Out.Line("--policy: the file replaces what is in %s", w.present)
			}
		}
	}
	r.Out.Line("Settings: %s", output.Command(p.settings.Flags()...))
	if extras := p.settings.Extras(); len(extras) > 0 {
		r.Out.Line("Added to the sidecar: %s", output.Command(extras...))
	}
}

// describe is the whole of a dry run.
func (r *Runner) describe(p *plan) error {
	id := p.live.ID
	if p.needsRecord() {
		r.did(installed.RecordOf(id), "created")
	}
	for _, w := range p.writes {
		r.did(w.wanted, w.verb())
	}
	switch {
	case p.editsTemplate:
		r.did(id, "patched")
		options := p.Options
		options.Output = inject.OutputPatch
		patch, err := inject.Run(p.live.JSON, options)
		if err != nil {
			return err
		}
		r.printIndented(string(patch.Output))
	case p.restarts:
		r.did(id, "restarted")
	default:
		r.did(id, "unchanged")
	}
	for _, o := range p.stale {
		r.did(o, "deleted")
	}
	r.sayWhatLasts(p)
	return nil
}

// printManifests leaves out the record, which the sidecar makes.
func (r *Runner) printManifests(p *plan) error {
	var objects []any
	if p.kept != nil && p.kept.BelongsTo(p.live.ID) {
		objects = append(objects, stated(p.kept))
	}
	for _, o := range p.wanted {
		objects = append(objects, o)
	}
	text, err := manifest.Marshal(objects...)
	if err != nil {
		return err
	}
	if p.intoPods() {
		r.note("once these are applied, restart %s: only new pods get the sidecar", title(p.live.ID))
	} else {
		r.note("these do not change the pod template; 'replicaguard inject -o patch' prints the patch for that")
	}
	_, err = r.Manifests.Write(text)
	return err
}
