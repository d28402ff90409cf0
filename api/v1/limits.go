package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Duration is a span such as 90s, 1h30m, 7d, 2w3d, "30 days" or P7D.
type Duration string

// Limits bound how much a policy removes.
// +kubebuilder:pruning:PreserveUnknownFields
type Limits struct {
	// Rate allows a number of removals in each window; the rest waits for the next.
	// +optional
	// +nullable
	Rate *Rate `json:"rate,omitempty"`

	// HaltAbove is a count, or a share of the target such as "25%". When more
	// than that is due, nothing more goes until the spec or the winnow.dev/run
	// annotation changes. Shares apply from ten objects.
	// +optional
	// +nullable
	HaltAbove *intstr.IntOrString `json:"haltAbove,omitempty"`
}

// Rate is a fixed window of removals.
// +kubebuilder:pruning:PreserveUnknownFields
type Rate struct {
	// Count is the most removals in one window.
	Count int32 `json:"count"`

	// Per is the length of the window, at least 1s.
	Per Duration `json:"per"`
}

// RateWindow records the open window of limits.rate, so that a failover does not refill it.
type RateWindow struct {
	// Start is when the window opened.
	Start metav1.MicroTime `json:"start"`

	// Reserved is how many of the window's removals may have been used.
	Reserved int32 `json:"reserved"`
}
