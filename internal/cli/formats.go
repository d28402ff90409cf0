package cli

import (
	"context"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/winnow-dev/winnow/internal/cli/forecast"
	"github.com/winnow-dev/winnow/internal/cli/manifest"
	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/policy"
	"github.com/winnow-dev/winnow/internal/rule"
	"github.com/winnow-dev/winnow/internal/sweep"
)

// formats is all that the plugin knows about the ways a rule can be written.
type formats struct{}

func (*session) addFormatFlags(*pflag.FlagSet) {}

func (*session) loadFormats(context.Context) error { return nil }

func (*session) takeRulesFile(*manifest.Document) (bool, error) { return false, nil }

func (*session) hasRulesFile() bool { return false }

func nativeKinds() []schema.GroupKind { return policy.Native{}.Kinds() }

func policyKinds() []schema.GroupKind { return nativeKinds() }

func (*session) kindsInForce() []schema.GroupKind { return nativeKinds() }

func isNamespacedPolicy(kind schema.GroupKind) bool { return kind.Kind == rule.SweepPolicyKind }

func (*session) compile(_ schema.GroupKind, content map[string]any) (*rule.Rule, field.ErrorList) {
	return rule.FromPolicy(content)
}

func resume(o *kube.Object, r *rule.Rule) sweep.State { return policy.Native{}.Resume(o, r) }

func (*session) marks() *forecast.Policy {
	return &forecast.Policy{Rule: &rule.Rule{Source: rule.Source{Kind: rule.MarksSource}, When: rule.Marks{}}}
}

func (*session) isOtherMark(string) bool { return false }
