package scan

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/evidence"
)

var webKey = evidence.Key{Namespace: "shop", Group: "apps", Resource: "deployments", Name: "web"}

func allow(group, resource, verb string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: []string{verb}}
}

func running(name string, rules ...rbacv1.PolicyRule) *program {
	return &program{Operator: Operator{Namespace: "ops", Kind: "Deployment", Name: name, ServiceAccount: name}, names: []string{plainName(name)}, permissions: permissions{{rules: rules}}}
}

func TestOperatorOf(t *testing.T) {
	write, watch, report := allow("apps", "deployments", "patch"), allow("example.com", "shops", "watch"), allow("example.com", "shops/status", "update")
	elsewhere, named := running("elsewhere", write, watch), running("named", write, watch)
	elsewhere.permissions[0].namespace, named.permissions[0].rules[0].ResourceNames = "other", []string{"api"}
	itself := running("web", write)
	itself.Namespace = "shop"
	for name, test := range map[string]struct {
		programs           []*program
		manager, managedBy string
		rbacErr            error
		// want is a name, with ? for a guess, or the candidates in brackets.
		want string
	}{
		"the owner's only controller":   {programs: []*program{running("admin", allow("*", "*", "*")), running("keeper", write, watch)}, manager: "manager", want: "keeper"},
		"the one that reports status":   {programs: []*program{running("backup", write, watch), running("keeper", write, watch, report)}, want: "keeper?"},
		"two installs of one operator":  {programs: []*program{running("a", write, watch), running("b", write, watch), running("c", write)}, want: "[a b]"},
		"a writer besides the owner":    {programs: []*program{running("keeper", write, watch, report), running("downscaler", write)}, manager: "downscaler", want: "downscaler?"},
		"a name that fits another":      {programs: []*program{running("keeper", write, watch), running("my-downscaler", write)}, manager: "downscaler", want: "keeper?"},
		"the managed-by label":          {programs: []*program{running("a", write), running("keeper", write)}, managedBy: "Keeper", want: "keeper?"},
		"the label of a rendered chart": {programs: []*program{running("a", write), running("helm-ui", write)}, managedBy: "Helm", want: "[a helm-ui]"},
		"rights that do not reach it":   {programs: []*program{elsewhere, named, running("viewer", watch)}, want: "[]"},
		"the workload itself":           {programs: []*program{itself}, manager: "web", want: "[]"},
		"names alone without RBAC":      {programs: []*program{running("a"), running("keeper")}, manager: "keeper", rbacErr: errors.New("forbidden"), want: "keeper?"},
	} {
		inv := &inventory{programs: test.programs, rbacErr: test.rbacErr}
		from := origin{owner: "Shop/main", ownerKind: schema.GroupKind{Group: "example.com", Kind: "Shop"}, managedBy: test.managedBy}
		operator, candidates := inv.operatorOf(subject{webKey, "Deployment", from, test.manager})
		var names []string
		for _, candidate := range candidates {
			names = append(names, candidate.Name)
		}
		got := "[" + strings.Join(names, " ") + "]"
		if operator != nil {
			if got = operator.Name; operator.Guess {
				got += "?"
			}
		}
		assert.Equal(t, test.want, got, name)
	}
}
