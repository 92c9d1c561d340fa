// Package policy reads the policy file and picks the route for a request. Its decoder reads recipes too.
//
// The decoder walks the YAML, because sigs.k8s.io/yaml v1.6 would change what valid files mean. It reads the
// namespaces 010 and no as "8" and "false", and in strict mode it refuses a key that overrides one from <<. Its limit
// on aliases ignores their length, so a file of 131 KiB made it allocate 399 MiB. yaml.v3's decoder takes time
// quadratic in a mapping's keys: 1.5 s for 30,000.
package policy

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/text"
)

// The identity of a policy file.
const (
	APIVersion = "replicaguard.io/v1alpha1"
	Kind       = "Policy"
)

// Zero says who decides when a workload goes to zero replicas and comes back.
type Zero string

// The zero rules.
const (
	ZeroAuto       Zero = "auto"
	ZeroOperator   Zero = "operator"
	ZeroAutoscaler Zero = "autoscaler"
)

// View says which count a caller is shown of an autoscaled workload.
type View string

// The views.
const (
	ViewAuto  View = "auto"  // the true one, and its own once it proves to be stuck on the count
	ViewLive  View = "live"  // the true one
	ViewAsked View = "asked" // the one that it last asked for
)

// Deployments are what the view covers by default.
var Deployments = schema.GroupResource{Group: "apps", Resource: "deployments"}

// Policy says whose writes are guarded, and how. The zero Policy guards every caller.
type Policy struct {
	Routes []Route
	// DefaultMode is the mode of routes that state none. Empty means Enforce.
	DefaultMode Mode
	// DefaultView is the view of routes that state none. Empty means ViewAuto.
	DefaultView View
	// Switches are the mode overrides in force, whatever their Until. They come from the guard's record.
	Switches []ModeOverride
}

// Route selects callers and namespaces, and holds their rules. An empty list of patterns matches everything.
type Route struct {
	// ServiceAccounts are NAMESPACE/NAME patterns.
	ServiceAccounts []string `json:"serviceAccounts,omitempty" format:"serviceAccount"`
	// Namespaces are patterns for the namespace of the written object.
	Namespaces []string `json:"namespaces,omitempty" format:"namespace"`
	Mode       Mode     `json:"mode,omitempty" format:"mode"`
	Zero       Zero     `json:"zero,omitempty" format:"zero"`
	View       View     `json:"view,omitempty" format:"view"`
	// ViewResources are patterns as in Keep. None means deployments.apps.
	ViewResources  []string         `json:"viewResources,omitempty" format:"resource"`
	WriteBack      []WriteBack      `json:"writeBack,omitempty"`
	Keep           []Keep           `json:"keep,omitempty"`
	HPAAnnotations []HPAAnnotations `json:"hpaAnnotations,omitempty"`

	// overridden says that Mode is that of a mode override.
	overridden bool
}

// WriteBack copies a kept count into the resource that owns the workload.
type WriteBack struct {
	Owner schema.GroupKind `json:"owner" format:"owner"`
	Names []string         `json:"names,omitempty" format:"name"`
	Path  []string         `json:"path" format:"path"`
}

// Keep preserves values that another field manager set.
type Keep struct {
	// Resources are patterns for RESOURCE.GROUP, or RESOURCE in the core group.
	Resources []string `json:"resources" format:"resource"`
	Names     []string `json:"names,omitempty" format:"name"`
	// Paths have one pattern for each segment.
	Paths [][]string `json:"paths" format:"pathPattern"`
	// Managers are patterns for the field managers whose values stay even where the caller states its own.
	Managers []string `json:"managers,omitempty" format:"manager"`
}

// SystemAnnotations are patterns for those that Kubernetes' own controllers put back, so that none needs a Keep.
var SystemAnnotations = []string{"deployment.kubernetes.io/*", "deprecated.daemonset.template.generation"}

// HPAAnnotations copies annotations to an HPA from the one that it is derived from.
type HPAAnnotations struct {
	Suffix   string   `json:"suffix" format:"suffix"`
	Keys     []string `json:"keys" format:"key"`
	Retarget []string `json:"retarget,omitempty" format:"retarget"`
}

// Match returns the first route for this caller and this object's namespace, with its defaults filled in.
// The caller is NAMESPACE/NAME, or empty if it is no service account.
func (p *Policy) Match(caller, namespace string) (Route, bool) {
	for route := range p.RoutesOf(caller) {
		if route.matchesNamespace(namespace) {
			return route, true
		}
	}
	return Route{}, false
}

func (p *Policy) withDefaults(route Route, caller string) Route {
	route.Mode = cmp.Or(route.Mode, p.DefaultMode, Enforce)
	route.Zero = cmp.Or(route.Zero, ZeroAuto)
	route.View = cmp.Or(route.View, p.DefaultView, ViewAuto)
	// A route that passes is an exemption, which no mode override lifts.
	if s, ok := OverrideFor(p.Switches, caller); ok && route.Mode != Pass {
		route.Mode, route.overridden = s.Mode, true
	}
	return route
}

// RoutesOf yields the routes that may be the first to match the caller in some namespace, with defaults filled in.
func (p *Policy) RoutesOf(caller string) iter.Seq[Route] {
	return func(yield func(Route) bool) {
		if len(p.Routes) == 0 {
			yield(p.withDefaults(Route{}, caller))
		}
		for _, route := range p.Routes {
			if route.matchesCaller(caller) && (!yield(p.withDefaults(route, caller)) || len(route.Namespaces) == 0) {
				return
			}
		}
	}
}

// HasViewAsked reports whether an enforcing route gives the caller view: asked.
func (p *Policy) HasViewAsked(caller string) bool {
	for route := range p.RoutesOf(caller) {
		if route.View == ViewAsked && route.Mode == Enforce {
			return true
		}
	}
	return false
}

// Views reports whether the route may have the caller shown its own count in this resource.
func (r Route) Views(resource schema.GroupResource) bool {
	return r.View != ViewLive && r.NamesViewResource(resource)
}

// NamesViewResource reports whether viewResources, or its default, has the resource.
func (r Route) NamesViewResource(resource schema.GroupResource) bool {
	if len(r.ViewResources) == 0 {
		return resource == Deployments
	}
	return text.MatchAnyGlob(r.ViewResources, resource.String())
}

// Covers reports whether any route matches the caller, in whichever namespace.
func (p *Policy) Covers(caller string) bool {
	return len(p.Routes) == 0 || slices.ContainsFunc(p.Routes, func(r Route) bool { return r.matchesCaller(caller) })
}

func (r Route) matchesCaller(caller string) bool {
	// Both sides hold exactly one slash, so a wildcard cannot reach across it.
	return text.MatchAnyGlob(r.ServiceAccounts, caller)
}

func (r Route) matchesNamespace(namespace string) bool {
	return len(r.Namespaces) == 0 || namespace != "" && text.MatchAnyGlob(r.Namespaces, namespace)
}

// Keeps returns the keep rules that match the object. With no name yet, those are all that match its resource.
func (r Route) Keeps(resource schema.GroupResource, name string) (rules []Keep) {
	for _, rule := range r.Keep {
		if text.MatchAnyGlob(rule.Resources, resource.String()) && (name == "" || text.MatchAnyGlob(rule.Names, name)) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// KeepsForManagers reports whether any route has a keep rule with managers for the object, whoever writes it.
func (p *Policy) KeepsForManagers(resource schema.GroupResource, namespace, name string) bool {
	// A Secret gets no annotation, since a digest of its values could be guessed.
	if resource == (schema.GroupResource{Resource: "secrets"}) {
		return false
	}
	namesManagers := func(rule Keep) bool { return len(rule.Managers) > 0 }
	return slices.ContainsFunc(p.Routes, func(r Route) bool {
		return r.matchesNamespace(namespace) && slices.ContainsFunc(r.Keeps(resource, name), namesManagers)
	})
}

// Protects reports whether the rule names a field manager.
func (k Keep) Protects(manager string) bool {
	return len(k.Managers) > 0 && text.MatchAnyGlob(k.Managers, manager)
}

// WriteBacks returns the write-back rules that match the workload's name.
func (r Route) WriteBacks(name string) []WriteBack {
	isForOthers := func(rule WriteBack) bool { return !text.MatchAnyGlob(rule.Names, name) }
	return slices.DeleteFunc(slices.Clone(r.WriteBack), isForOthers)
}

// Source returns the name of the HPA that the named one is derived from.
func (h HPAAnnotations) Source(name string) (string, bool) {
	source, ok := strings.CutSuffix(name, h.Suffix)
	return source, ok && source != ""
}

// Derive returns the annotations that the HPA of target takes from that of sourceTarget.
func (h HPAAnnotations) Derive(annotations map[string]string, sourceTarget, target string) map[string]string {
	var pairs []string
	for _, pattern := range h.Retarget {
		pairs = append(pairs,
			strings.ReplaceAll(pattern, "{target}", sourceTarget), strings.ReplaceAll(pattern, "{target}", target))
	}
	// One pass over each value, so that one pattern never rewrites the result of another.
	retarget := strings.NewReplacer(pairs...)
	derived := map[string]string{}
	for key, value := range annotations {
		if text.MatchAnyGlob(h.Keys, key) {
			derived[key] = retarget.Replace(value)
		}
	}
	return derived
}
