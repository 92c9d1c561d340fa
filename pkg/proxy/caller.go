package proxy

import (
	"encoding/base64"
	"encoding/json"
	"hash/maphash"
	"net/http"
	"strings"
	"sync/atomic"

	"k8s.io/apiserver/pkg/authentication/serviceaccount"
)

// maxClaims is far above the size of a service-account token's claims.
const maxClaims = 16 << 10

// callerOf returns NAMESPACE/NAME if the bearer token claims to be a service account's, and "" otherwise.
func callerOf(header http.Header) string {
	// The server takes the second word, in a scheme of any letter case, and ignores the rest.
	words := strings.SplitN(strings.TrimSpace(header.Get("Authorization")), " ", 3)
	if len(words) < 2 || !strings.EqualFold(words[0], "bearer") {
		return ""
	}
	parts := strings.SplitN(words[1], ".", 4)
	if len(parts) != 3 || len(parts[1]) > maxClaims {
		return ""
	}
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	var claims struct {
		Subject string `json:"sub"`
	}
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return ""
	}
	namespace, name, err := serviceaccount.SplitUsername(claims.Subject)
	if err != nil {
		return ""
	}
	return namespace + "/" + name
}

// callerCache spares nearly every request the decoding of its token. It holds hashes, and no token.
type callerCache [64]atomic.Pointer[knownCaller]

type knownCaller struct {
	hash uint64
	name string
}

var hashSeed = maphash.MakeSeed()

func (c *callerCache) callerOf(header http.Header) string {
	hash := maphash.String(hashSeed, header.Get("Authorization"))
	slot := &c[hash%uint64(len(c))]
	if known := slot.Load(); known != nil && known.hash == hash {
		return known.name
	}
	name := callerOf(header)
	slot.Store(&knownCaller{hash, name})
	return name
}
