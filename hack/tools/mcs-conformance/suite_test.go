// Package suite_test builds the upstream conformance suite into one program,
// which test/conformance runs. A module of its own keeps Ginkgo out of Winnow's.
package suite_test

import (
	"testing"

	"sigs.k8s.io/mcs-api/conformance"
)

func TestConformance(t *testing.T) { conformance.TestConformance(t) }
