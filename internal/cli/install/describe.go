package install

import (
	"strings"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/manifest"
	"replicaguard.io/replicaguard/internal/text"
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
	r.Out.Line("Settings: %s", text.Command(p.settings.Flags()...))
	if extras := p.settings.Extras(); len(extras) > 0 {
		r.Out.Line("Added to the sidecar: %s", text.Command(extras...))
	}
}

// describe is the whole of a dry run.
func (r *Runner) describe(p *plan) error {
	id := p.live.ID
	if p.needsRecord() {
		r.printAction(guard.RecordObject(id), "created")
	}
	for _, w := range p.writes {
		r.printAction(w.wanted, w.verb())
	}
	switch {
	case p.editsTemplate:
		r.printAction(id, "patched")
		if err := r.printPatch(p); err != nil {
			return err
		}
	case p.restarts:
		r.printAction(id, "restarted")
	default:
		r.printAction(id, "unchanged")
	}
	for _, o := range p.stale {
		r.printAction(o, "deleted")
	}
	r.warnOfRevert(p)
	return nil
}

func (r *Runner) printPatch(p *plan) error {
	before, err := templateOf(p.live)
	if err != nil {
		return err
	}
	patch, err := p.injected.PatchFrom(before)
	for line := range strings.Lines(string(patch)) {
		r.Out.Line("  %s", strings.TrimSuffix(line, "\n"))
	}
	return err
}

// printManifests leaves out the record, which the sidecar makes.
func (r *Runner) printManifests(p *plan) error {
	objects := p.wanted
	if p.kept != nil && p.kept.BelongsTo(p.live.ID) {
		objects = append(guard.Objects{withoutServerFields(p.kept)}, objects...)
	}
	documents, err := manifest.Marshal(objects.Documents()...)
	if err != nil {
		return err
	}
	if p.intoPods() {
		r.note("once these are applied, restart %s: only new pods get the sidecar", p.live.ID.Title())
	} else {
		r.note("these do not change the pod template; 'replicaguard inject -o patch' prints the patch for that")
	}
	_, err = r.Manifests.Write(documents)
	return err
}
