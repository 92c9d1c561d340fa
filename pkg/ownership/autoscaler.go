package ownership

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Autoscaler is the little that is kept of a HorizontalPodAutoscaler or a ScaledObject.
type Autoscaler struct {
	Kind, Name string
	Target     Target
	// Mode is its replicaguard.io/mode annotation, not validated.
	Mode string
	// MinReplicas and MaxReplicas are its range, with its kind's defaults.
	MinReplicas, MaxReplicas int64
	// ClaimsZero says that a count of 0 is its own: it will scale up by itself, or a person told it to stay at 0.
	ClaimsZero bool
	// UndoesZero says that it would scale the workload up again if someone else set the count to 0.
	// A plain HPA does nothing at 0.
	UndoesZero bool
	// MayScaleToZero says that it is an HPA with minReplicas 0. That scales first and sets ScaledToZero
	// second, so a count of 0 may be its own while ClaimsZero is still false.
	MayScaleToZero bool
	// Paused says that a person told it to stop scaling, or to stop scaling out.
	Paused bool
	// PausedAtNonzero says that a person told it to hold the workload at a count above 0.
	PausedAtNonzero bool
	// DesiredReplicas is status.desiredReplicas of the HPA that it is or scales through. It is 0 if there is none.
	DesiredReplicas int64
	// LastScale is when it last changed the count. It is zero if that is not known.
	LastScale time.Time

	// owner is the HPA's owner, which may be the autoscaler that created it.
	owner owner
}

type owner struct{ kind, name string }

// Target is a workload as an autoscaler refers to it. The version plays no part.
type Target struct {
	Group, Kind, Namespace, Name string
}

// is matches as the HPA controller's REST mapper does.
func (t Target) is(kind string) bool { return t.Kind == kind || t.Kind == strings.ToLower(kind) }

// Distinct returns the autoscalers of one workload. An HPA that another of them created to scale through, as KEDA
// does, is merged into its creator. The order depends on kinds and names alone, with HPAs last.
func Distinct(all []*Autoscaler) []Autoscaler {
	distinct := make([]Autoscaler, 0, len(all))
	for _, a := range all {
		if slices.ContainsFunc(all, a.createdBy) {
			continue
		}
		merged := *a
		for _, hpa := range all {
			if hpa.createdBy(a) {
				merged.merge(*hpa)
			}
		}
		distinct = append(distinct, merged)
	}
	slices.SortFunc(distinct, func(a, b Autoscaler) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return distinct
}

// combine merges all of a workload's autoscalers into the first, which is the same in every replica of the guard.
func combine(all []*Autoscaler) (first Autoscaler, rivals []Autoscaler) {
	distinct := Distinct(all)
	first = distinct[0]
	for _, rival := range distinct[1:] {
		first.merge(rival)
		rivals = append(rivals, rival)
	}
	return first, rivals
}

func (a *Autoscaler) createdBy(other *Autoscaler) bool {
	return other.Kind != horizontalPodAutoscaler && a.owner == owner{other.Kind, other.Name}
}

func (a *Autoscaler) merge(other Autoscaler) {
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
