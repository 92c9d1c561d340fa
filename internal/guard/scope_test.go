package guard

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/manifest"
)

var shop = Workload{Namespace: "ops", Kind: "Deployment", Name: "shop"}

// boundIn returns the RBAC objects of a guard that watches these namespaces, or with none the whole cluster.
func boundIn(t *testing.T, namespaces ...string) Objects {
	t.Helper()
	template := Template{Object: &manifest.Object{}, Workload: shop}
	objects, err := template.rbac(Settings{WatchNamespaces: namespaces})
	require.NoError(t, err)
	return objects
}

func TestTheScopeComesFromTheBindingsAndNotFromTheClaim(t *testing.T) {
	isBinding := func(o *Object) bool { return o.RoleRef.Name != "" }
	for name, test := range map[string]struct {
		objects       Objects
		claimed, want []string
		bound         bool
	}{
		"as claimed":            {boundIn(t, "a", "b"), []string{"a", "b"}, []string{"a", "b"}, true},
		"claims less":           {boundIn(t, "a", "b"), []string{"b"}, []string{"b"}, true},
		"claims more":           {boundIn(t, "a"), []string{"a", "b"}, []string{"a"}, true},
		"claims the cluster":    {boundIn(t, "a"), nil, []string{"a"}, true},
		"bound in the cluster":  {boundIn(t), nil, nil, true},
		"roles with no binding": {boundIn(t, "a").Except(isBinding), []string{"a"}, nil, false},
		"bindings with no role": {boundIn(t, "a").Where(isBinding), []string{"a"}, nil, false},
		"bound to someone else": {boundIn(t, "a").BoundTo("ops/other"), []string{"a"}, nil, false},
	} {
		scope, bound := test.objects.Scope(test.claimed)
		assert.Equal(t, test.want, scope, name)
		assert.Equal(t, test.bound, bound, name)
	}
}

func TestTheRecordIsDeletedLastAndTheAdmissionPolicyFirst(t *testing.T) {
	objects := append(Objects{RecordObject(shop), {Kind: "ConfigMap"}}, boundIn(t)...)
	objects = append(objects, &Object{Kind: AdmissionPolicyKind})
	var kinds []string
	for _, o := range objects.InDeletionOrder() {
		kinds = append(kinds, o.Kind)
	}
	assert.Equal(t, []string{
		AdmissionPolicyKind, "RoleBinding", "Role", "ClusterRoleBinding", "ClusterRole", "ConfigMap", "ConfigMap",
	}, kinds)
	assert.True(t, objects.InDeletionOrder()[len(objects)-1].IsRecord())
}
