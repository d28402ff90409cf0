package policy

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/rule"
	"github.com/winnow-dev/winnow/internal/sweep"
)

// Format is a family of kinds whose objects each give one rule.
type Format interface {
	Kinds() []schema.GroupKind
	// Rule builds a policy's rule. With faults it is not run.
	Rule(policy *kube.Object) (*rule.Rule, field.ErrorList)
	// Resume reads from a policy what the last runner left. The rule is nil if
	// the policy has faults.
	Resume(policy *kube.Object, r *rule.Rule) sweep.State
	// Status returns the status that tells of a report, or nil to write none. It
	// replaces the whole of the policy's status, unless that is already the same.
	Status(policy *kube.Object, report sweep.Report) any
}
