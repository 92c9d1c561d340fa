package proxy

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const retryAfterSeconds = 1

var errBodyAborted = tooManyRequests("too many request bodies are on their way, and this one has taken longest")

// statusError is an answer that the proxy makes itself. It is never a 4xx other than 413 and 429,
// since some operators take those for a verdict on the object, and delete it.
type statusError struct{ metav1.Status }

func (e *statusError) Error() string { return e.Message }

func unavailable(format string, args ...any) *statusError {
	e := &statusError{apierrors.NewServiceUnavailable("replicaguard: " + fmt.Sprintf(format, args...)).ErrStatus}
	e.Details = &metav1.StatusDetails{RetryAfterSeconds: retryAfterSeconds}
	return e
}

func tooManyRequests(message string) *statusError {
	return &statusError{apierrors.NewTooManyRequests("replicaguard: "+message, retryAfterSeconds).ErrStatus}
}

func tooLarge(message string) *statusError {
	return &statusError{apierrors.NewRequestEntityTooLargeError(message).ErrStatus}
}

// abortErrorOr gives a 429 to a request that the budget aborted, whatever error the transport made of that.
func (x *exchange) abortErrorOr(err error) error {
	if x.memory.wasAborted() {
		return errBodyAborted
	}
	return err
}

// writeError answers with a Status, and returns its code.
func writeError(w http.ResponseWriter, req *http.Request, err error) int {
	x := exchangeOf(req)
	own, ok := errors.AsType[*statusError](err)
	if !ok {
		own = unavailable("no answer from the API server: %v", err)
		// client-go repeats any request that gets Retry-After, and these two could then take effect twice.
		if x.sent.Load() && (req.Method == http.MethodPost || req.Method == http.MethodPatch) {
			own.Details = nil
			own.Message += "; the request may have taken effect"
		}
	}
	if x.memory.wasAborted() {
		// An idle connection takes more memory than the request did.
		w.Header().Set("Connection", "close")
	}
	status := own.Status
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	if status.Details != nil {
		w.Header().Set("Retry-After", strconv.Itoa(int(status.Details.RetryAfterSeconds)))
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status)
	return int(status.Code)
}
