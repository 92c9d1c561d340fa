package scan

import (
	"cmp"
	"slices"
	"strings"
)

// maxCandidates is how many are listed for one workload.
const maxCandidates = 5

// The score of each clue. Only the field manager's very name outweighs permissions on the owner,
// since the writer need not be the owner's controller.
const (
	similarName       = 1
	sameLabel         = 2
	writesOwnerStatus = 3
	watchesOwner      = 5
	sameManager       = 12
)

// commonNames are those that scaffolding gives to every operator.
var commonNames = []string{"manager", "operator", "controller", "controllermanager", "main", "app"}

// match has the score of each clue that leads to a program.
type match struct {
	*program
	owner, manager, label int
	mayWrite              bool
}

func (m match) score() int { return m.owner + m.manager + m.label }

// operatorOf names the program that writes a subject, or else returns those that it could be.
func (inv *inventory) operatorOf(s subject) (operator *Operator, candidates []Operator) {
	matches := inv.matches(s)
	if len(matches) == 0 {
		return nil, nil
	}
	slices.SortStableFunc(matches, func(a, b match) int { return cmp.Compare(b.score(), a.score()) })
	best, rest := matches[0], matches[1:]
	if best.score() > 0 && (len(rest) == 0 || rest[0].score() < best.score()) {
		rivals := slices.ContainsFunc(rest, func(m match) bool { return m.owner > 0 || m.manager > best.manager })
		found := best.explain(s)
		found.Guess = best.owner == 0 || rivals || !inv.complete()
		return &found, nil
	}
	for _, m := range matches[:min(len(matches), maxCandidates)] {
		if m.score() == best.score() {
			candidates = append(candidates, m.explain(s))
		}
	}
	return nil, candidates
}

func (inv *inventory) matches(s subject) (matches []match) {
	manager, label := plainName(s.manager), plainName(s.managedBy)
	owners, ownerStatuses := resourceNames(s.ownerKind)
	// Charts that an operator renders say Helm, which is not the name of the operator.
	if label == "helm" {
		label = ""
	}
	for _, p := range inv.programs {
		m := match{program: p, mayWrite: p.permissions.mayWrite(s)}
		isSubject := p.Name == s.Name && p.Namespace == s.Namespace && p.id().Ref().GroupResource() == s.resource()
		if isSubject || !m.mayWrite && inv.rbacErr == nil {
			continue
		}
		m.manager, m.label = p.likeness(manager, sameManager), p.likeness(label, sameLabel)
		if p.permissions.allowOnOwner(s, owners, "watch") {
			m.owner = watchesOwner
			if p.permissions.allowOnOwner(s, ownerStatuses, "update", "patch") {
				m.owner += writesOwnerStatus
			}
		}
		if m.mayWrite || m.score() > 0 {
			matches = append(matches, m)
		}
	}
	return matches
}

// likeness scores a plain name against the program's own names.
func (p *program) likeness(name string, ifSame int) int {
	// A shorter name is found in others by chance.
	const shortest = 4
	common, same := slices.Contains(commonNames, name), slices.Contains(p.names, name)
	containsName := func(own string) bool { return strings.Contains(own, name) }
	switch {
	case same && !common:
		return ifSame
	case same, !common && len(name) >= shortest && slices.ContainsFunc(p.names, containsName):
		return similarName
	}
	return 0
}

func (m match) explain(s subject) Operator {
	o := m.Operator
	reason := func(holds bool, words string) {
		if holds {
			o.Reasons = append(o.Reasons, words)
		}
	}
	reason(m.owner > 0, "it may watch the owner "+s.owner)
	reason(m.owner > watchesOwner, "it may write the owner's status")
	reason(m.manager > 0, "its name, image or command fits the field manager "+s.manager)
	reason(m.label > 0, "it fits the label app.kubernetes.io/managed-by="+s.managedBy)
	reason(m.mayWrite, "it may write "+s.Resource)
	return o
}
