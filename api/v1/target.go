package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Target chooses the objects that a policy looks at. All parts must match.
// +kubebuilder:pruning:PreserveUnknownFields
type Target struct {
	// Kinds are written Kind.group or Kind.version.group. Plurals and any letter
	// case work. A name with no group means a built-in kind.
	Kinds []string `json:"kinds"`

	// Namespaces are globs. A Namespace object counts as being in itself.
	// +optional
	// +nullable
	Namespaces []string `json:"namespaces,omitempty"`

	// ExcludeNamespaces are globs, and win over namespaces.
	// +optional
	// +nullable
	ExcludeNamespaces []string `json:"excludeNamespaces,omitempty"`

	// Names are globs.
	// +optional
	// +nullable
	Names []string `json:"names,omitempty"`

	// ExcludeNames are globs, and win over names.
	// +optional
	// +nullable
	ExcludeNames []string `json:"excludeNames,omitempty"`

	// Selector matches the object's labels.
	// +optional
	// +nullable
	Selector *LabelSelector `json:"selector,omitempty"`

	// NamespaceSelector matches the labels of the object's namespace.
	// +optional
	// +nullable
	NamespaceSelector *LabelSelector `json:"namespaceSelector,omitempty"`

	// FieldSelector is applied by the API server, as in kubectl get --field-selector.
	// +optional
	// +nullable
	FieldSelector string `json:"fieldSelector,omitempty"`
}

// LabelSelector is written like any Kubernetes label selector. It is a type of
// its own so that a misspelt field inside it is refused and not dropped.
// +kubebuilder:pruning:PreserveUnknownFields
// +structType=atomic
type LabelSelector struct {
	// MatchLabels must all be present with these values.
	// +optional
	// +nullable
	MatchLabels map[string]string `json:"matchLabels,omitempty"`

	// MatchExpressions must all hold.
	// +optional
	// +nullable
	MatchExpressions []LabelRequirement `json:"matchExpressions,omitempty"`
}

// LabelRequirement relates a label to a set of values.
// +kubebuilder:pruning:PreserveUnknownFields
type LabelRequirement struct {
	// Key is the label's key.
	Key string `json:"key"`

	// Operator is In, NotIn, Exists or DoesNotExist.
	Operator metav1.LabelSelectorOperator `json:"operator"`

	// Values are required for In and NotIn, and not allowed otherwise.
	// +optional
	Values []string `json:"values,omitempty"`
}
