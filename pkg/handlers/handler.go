// Package handlers serves validating AdmissionReviews over HTTPS. A Handler
// sees one request and knows no HTTP; the Server does the rest.
package handlers

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
)

// Handler decides one request. Its context holds a logger and a span, and ends
// shortly before the API server stops waiting. The Server fills in the UID.
//
// An error is no decision. It is sent as a failed call, so the webhook's
// failurePolicy says what becomes of the request, and its text may reach the
// user. A response that denies always denies.
type Handler func(context.Context, *admissionv1.AdmissionRequest) (*admissionv1.AdmissionResponse, error)

// errPanic stands in for a panic's text, which could quote any request.
var errPanic = errors.New("internal error; the webhook's log has the details")

// decide calls the handler, and returns a response only without an error.
func (h Handler) decide(ctx context.Context, request *admissionv1.AdmissionRequest) (response *admissionv1.AdmissionResponse, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			logr.FromContextOrDiscard(ctx).Error(fmt.Errorf("%v", cause), "Recovered from a panic", "stack", string(debug.Stack()))
			response, err = nil, errPanic
		}
	}()
	decided, err := h(ctx, request)
	if err != nil {
		return nil, err
	}
	// A handler may share one response among its calls.
	stamped := *decided
	stamped.UID = request.UID
	return &stamped, nil
}
