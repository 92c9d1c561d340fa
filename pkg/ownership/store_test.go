package ownership

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
)

// However a lagging watch and refreshes interleave, the store never goes back in time, and it ends at the truth.
func TestTheLaterVersionWins(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newStore(newIndex(), Options{Released: func(Autoscaler) {}, Changed: func(Target, *Autoscaler, *Autoscaler) {}}, func() {})
		name := types.NamespacedName{Namespace: "shop", Name: "web"}
		// history[i] is the autoscaler at version i, or nil if there was none.
		history := []*Autoscaler{nil}
		at := func(version int) *watched {
			return &watched{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name, ResourceVersion: strconv.Itoa(version)}, autoscaler: history[version]}
		}
		var delivered, known int
		t.Repeat(map[string]func(*rapid.T){
			"change": func(*rapid.T) { history = append(history, &Autoscaler{Name: strconv.Itoa(len(history))}) },
			"delete": func(*rapid.T) { history = append(history, nil) },
			"watch": func(t *rapid.T) {
				if delivered < len(history)-1 {
					delivered++
					require.NoError(t, s.Update(at(delivered)))
				}
			},
			"refresh": func(t *rapid.T) {
				version := rapid.IntRange(0, len(history)-1).Draw(t, "version read")
				var listed []*watched
				if history[version] != nil {
					listed = append(listed, at(version))
				}
				s.refresh(rapid.SampledFrom([]types.NamespacedName{name, {Namespace: name.Namespace}}).Draw(t, "scope"), listed, strconv.Itoa(version))
				known = max(known, version)
			},
			"": func(t *rapid.T) { require.Equal(t, history[max(known, delivered)], s.byName[name]) },
		})
	})
}
