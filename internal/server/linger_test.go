package server

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type pipeListener struct{ net.Listener }

func (pipeListener) Accept() (net.Conn, error) {
	conn, _ := net.Pipe()
	return conn, nil
}

func TestServingEnds(t *testing.T) {
	for name, test := range map[string]struct {
		options      lingering
		hangUp, want time.Duration
	}{
		"at once by default":             {lingering{}, time.Hour, 0},
		"after the delay, with a client": {lingering{delay: 5 * time.Second}, time.Hour, 5 * time.Second},
		"after the delay, with none":     {lingering{delay: 5 * time.Second}, 0, 5 * time.Second},
		"when the client hangs up":       {lingering{wait: time.Minute}, 9900 * time.Millisecond, 10*time.Second + quietPeriod},
		"when the wait is over":          {lingering{delay: time.Second, wait: time.Minute}, time.Hour, 61 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			// The clock in here is simulated.
			synctest.Test(t, func(t *testing.T) {
				stop, signal := context.WithCancel(t.Context())
				ctx, listener, cancel := test.options.wrap(stop, pipeListener{})
				defer cancel()
				conn, err := listener.Accept()
				require.NoError(t, err)
				defer time.AfterFunc(test.hangUp, func() { _, _ = conn.Close(), conn.Close() }).Stop()

				start := time.Now()
				signal()
				<-ctx.Done()
				assert.Equal(t, test.want, time.Since(start))
			})
		})
	}
}
