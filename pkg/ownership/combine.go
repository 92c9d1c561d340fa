package ownership

import (
	"cmp"
	"slices"
)

// Distinct returns the autoscalers of one workload, less each HPA that another of them made to scale through.
// Its maker speaks for such an HPA. The order depends on kinds and names alone, with HPAs last.
func Distinct(all []*Autoscaler) []Autoscaler {
	distinct := make([]Autoscaler, 0, len(all))
	for _, a := range all {
		if slices.ContainsFunc(all, a.serves) {
			continue
		}
		maker := *a
		for _, hpa := range all {
			if hpa.serves(a) {
				maker.speakFor(*hpa)
			}
		}
		distinct = append(distinct, maker)
	}
	slices.SortFunc(distinct, func(a, b Autoscaler) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return distinct
}

// combine has the first speak for all, so that every replica picks the same one.
func combine(all []*Autoscaler) (first Autoscaler, rivals []Autoscaler) {
	distinct := Distinct(all)
	first = distinct[0]
	for _, rival := range distinct[1:] {
		first.speakFor(rival)
		rivals = append(rivals, rival)
	}
	return first, rivals
}

func (a *Autoscaler) serves(other *Autoscaler) bool {
	return other.Kind != horizontalPodAutoscaler && a.owner == owner{other.Kind, other.Name}
}

func (a *Autoscaler) speakFor(other Autoscaler) {
	a.Mode = cmp.Or(a.Mode, other.Mode)
	a.ClaimsZero = a.ClaimsZero || other.ClaimsZero
	a.UndoesZero = a.UndoesZero || other.UndoesZero
	a.MayScaleToZero = a.MayScaleToZero || other.MayScaleToZero
	a.Paused = a.Paused || other.Paused
	a.PausedAtNonzero = a.PausedAtNonzero || other.PausedAtNonzero
	a.DesiredReplicas = max(a.DesiredReplicas, other.DesiredReplicas)
	if other.LastScale.After(a.LastScale) {
		a.LastScale = other.LastScale
	}
}

func (a *Autoscaler) rank() int {
	if a.Kind == horizontalPodAutoscaler {
		return 1
	}
	return 0
}
