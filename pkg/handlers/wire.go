package handlers

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"os"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
)

const (
	// maxBody holds an object and its old version, each at the API server's
	// limit of 3 MiB, and 1 MiB for the rest of the review.
	maxBody = 7 << 20

	// The API server's default and greatest timeoutSeconds.
	defaultTimeout = 10 * time.Second
	maxTimeout     = 30 * time.Second

	jsonType   = "application/json"
	reviewKind = "AdmissionReview"
)

// lenient takes what Kubernetes' own decoder takes. That one reads each byte
// twice and slowly, which would be over half the cost of a review.
var lenient = jsonv2.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// badRequest is a call that holds no review.
type badRequest struct {
	status int
	reason string
}

func bad(status int, format string, args ...any) *badRequest {
	return &badRequest{status, fmt.Sprintf(format, args...)}
}

// budget returns how long a call may take. The API server rounds its timeout
// parameter up to whole seconds, so the last second may not exist.
func budget(r *http.Request) (time.Duration, *badRequest) {
	timeout := defaultTimeout
	if text := r.URL.Query().Get("timeout"); text != "" {
		var err error
		if timeout, err = time.ParseDuration(text); err != nil || timeout <= 0 {
			return 0, bad(http.StatusBadRequest, "the timeout parameter takes a positive duration, such as 10s")
		}
		timeout = min(timeout, maxTimeout)
	}
	return max(timeout-time.Second, timeout/2), nil
}

// readRequest gives up on a body that has not arrived by the deadline.
func readRequest(w http.ResponseWriter, r *http.Request, deadline time.Time) (*admissionv1.AdmissionRequest, *badRequest) {
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != jsonType {
		return nil, bad(http.StatusUnsupportedMediaType, "the Content-Type must be %s", jsonType)
	}
	if r.ContentLength > maxBody {
		return nil, tooLarge()
	}
	// A writer that cannot set deadlines is still bound by the server's ReadTimeout.
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(deadline)
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	switch exceeded := (*http.MaxBytesError)(nil); {
	case errors.As(err, &exceeded):
		return nil, tooLarge()
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, bad(http.StatusRequestTimeout, "the body did not arrive in time")
	case err != nil:
		return nil, bad(http.StatusBadRequest, "the body cannot be read: %v", err)
	}
	// Left in place, the deadline would cancel the request's context.
	_ = control.SetReadDeadline(time.Time{})
	return decodeRequest(body)
}

func tooLarge() *badRequest {
	return bad(http.StatusRequestEntityTooLarge, "the body is larger than %d MiB", maxBody>>20)
}

func decodeRequest(body []byte) (*admissionv1.AdmissionRequest, *badRequest) {
	if len(body) == 0 {
		return nil, bad(http.StatusBadRequest, "the body is empty; send an %s", reviewKind)
	}
	var review admissionv1.AdmissionReview
	switch err := jsonv2.Unmarshal(body, &review, lenient); {
	case err != nil:
		return nil, bad(http.StatusBadRequest, "the body is not an %s: %.200s", reviewKind, err.Error())
	case review.TypeMeta != reviewType():
		return nil, bad(http.StatusBadRequest, "the body must be an %s of %s", reviewKind, admissionv1.SchemeGroupVersion)
	case review.Request == nil || review.Request.UID == "":
		return nil, bad(http.StatusBadRequest, "the %s has no request.uid", reviewKind)
	}
	return review.Request, nil
}

func reviewType() metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: reviewKind}
}

func writeResponse(w http.ResponseWriter, response *admissionv1.AdmissionResponse) error {
	w.Header().Set("Content-Type", jsonType)
	return json.NewEncoder(w).Encode(&admissionv1.AdmissionReview{TypeMeta: reviewType(), Response: response})
}
