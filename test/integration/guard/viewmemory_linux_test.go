//go:build load

package guard

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

func TestUnderLoadManyWatchesOfALargeShownDeployment(t *testing.T) {
	s := shownScene(t)
	s.admin.must(t, s.path(deployment), patch(asMerge, `{"metadata":{"annotations":{"a":"`+strings.Repeat("x", 250_000)+`"}}}`))
	url := s.guarded.host + deployment.collection(s.namespace) + "?watch=true&resourceVersion=" + s.stored(t, deployment).version()
	var watching errgroup.Group
	for range 800 {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		require.NoError(t, err)
		resp, err := s.guarded.http.Do(req)
		require.NoError(t, err)
		watching.Go(func() error {
			defer resp.Body.Close()
			for events, seen := bufio.NewReader(resp.Body), 0; seen < 3; seen++ {
				event, err := events.ReadString('\n')
				if err != nil {
					return err
				} else if !strings.Contains(event, `"spec":{"replicas":2,`) {
					return fmt.Errorf("event %d does not have the shown count", seen)
				}
			}
			return nil
		})
	}

	for count := range 3 {
		s.scale(t, deployment, 6+count)
	}

	assert.NoError(t, watching.Wait())
	s.assertFitsItsPod(t)
}

func TestUnderLoadManyReadsOfALargeShownDeployment(t *testing.T) {
	s := shownScene(t)
	s.guarded.must(t, s.path(deployment), put(asJSON, withCommand(deployment.original("2"), 1_000_000)))
	for _, subresource := range []string{"/scale", ""} {
		var reading errgroup.Group
		for range 200 {
			reading.Go(func() error {
				answer, err := s.guarded.try(t.Context(), s.path(deployment)+subresource, request{})
				if err == nil && !strings.Contains(answer.body, `"spec":{"replicas":2`) {
					return fmt.Errorf("%d %.200s", answer.code, answer.body)
				}
				return err
			})
		}
		assert.NoError(t, reading.Wait(), subresource)
		s.assertFitsItsPod(t)
	}
}
