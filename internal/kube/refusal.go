package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RefusalError is a response other than 2xx, read whole so that it can be handed back as it is.
type RefusalError struct {
	Code   int
	header http.Header
	body   []byte
}

// ReadRefusal consumes a response, and returns it as a *RefusalError unless that fails.
func ReadRefusal(resp *http.Response) error {
	body, err := readBody(resp, nil)
	if err != nil {
		return err
	}
	return &RefusalError{resp.StatusCode, resp.Header, body}
}

// Refused reports whether err is a RefusalError with one of the codes.
func Refused(err error, codes ...int) bool {
	refusal, ok := errors.AsType[*RefusalError](err)
	return ok && slices.Contains(codes, refusal.Code)
}

// Error leaves out the server's message, which may quote the body of a request.
func (r *RefusalError) Error() string {
	return fmt.Sprintf("the API server answered %d %s", r.Code, http.StatusText(r.Code))
}

// Response returns the refusal as it came.
func (r *RefusalError) Response() *http.Response {
	body := io.NopCloser(bytes.NewReader(r.body))
	return &http.Response{StatusCode: r.Code, Header: r.header, ContentLength: int64(len(r.body)), Body: body}
}

// Status decodes the refusal of a call that asked for JSON. Of any other, only the code is set.
// It implements apimachinery's APIStatus.
func (r *RefusalError) Status() (status metav1.Status) {
	_ = json.Unmarshal(r.body, &status)
	status.Code = int32(r.Code)
	return status
}
