package guard

import (
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestStatusDoesNotAnswerWhatIstioForwards(t *testing.T) {
	s := newScene(t)
	s.start(t)
	from := func(address string) client {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(address)}}
		transport := &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}
		return client{&http.Client{Transport: transport}, "http://" + s.proxy.Admin}
	}

	assert.Equal(t, http.StatusForbidden, from("127.0.0.6").send(t, "/status", request{}).code)
	assert.Equal(t, http.StatusOK, from("127.0.0.6").send(t, "/metrics", request{}).code, "a scrape through the mesh")
	assert.Equal(t, http.StatusOK, from("127.0.0.1").send(t, "/status", request{}).code, "the control")
}
