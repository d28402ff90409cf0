package kyverno

import (
	"encoding/json"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// cleanupSpec is the spec of a CleanupPolicy or ClusterCleanupPolicy.
type cleanupSpec struct {
	Schedule                  string                     `json:"schedule"`
	Match                     matchSpec                  `json:"match"`
	Exclude                   *matchSpec                 `json:"exclude"`
	Conditions                conditionsSpec             `json:"conditions"`
	Context                   []entrySpec                `json:"context"`
	DeletionPropagationPolicy metav1.DeletionPropagation `json:"deletionPropagationPolicy"`
}

type matchSpec struct {
	Any []filterSpec `json:"any"`
	All []filterSpec `json:"all"`
}

type filterSpec struct {
	Resources    resourcesSpec     `json:"resources"`
	Subjects     []json.RawMessage `json:"subjects"`
	Roles        []string          `json:"roles"`
	ClusterRoles []string          `json:"clusterRoles"`
}

type resourcesSpec struct {
	Kinds             []string              `json:"kinds"`
	Name              string                `json:"name"`
	Names             []string              `json:"names"`
	Namespaces        []string              `json:"namespaces"`
	Annotations       map[string]string     `json:"annotations"`
	Selector          *metav1.LabelSelector `json:"selector"`
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector"`
	Operations        []string              `json:"operations"`
}

type conditionsSpec struct {
	Any []conditionSpec `json:"any"`
	All []conditionSpec `json:"all"`
}

// conditionSpec has any JSON for its key and value.
type conditionSpec struct {
	Key      any    `json:"key"`
	Operator string `json:"operator"`
	Value    any    `json:"value"`
	Message  string `json:"message"`
}

type entrySpec struct {
	Name            string           `json:"name"`
	Variable        *variableSpec    `json:"variable"`
	APICall         *apiCallSpec     `json:"apiCall"`
	GlobalReference *referenceSpec   `json:"globalReference"`
	ConfigMap       *json.RawMessage `json:"configMap"`
	ImageRegistry   *json.RawMessage `json:"imageRegistry"`
}

type variableSpec struct {
	Value    any    `json:"value"`
	JMESPath string `json:"jmesPath"`
	Default  any    `json:"default"`
}

type requestSpec struct {
	URLPath string       `json:"urlPath"`
	Method  string       `json:"method"`
	Data    []dataSpec   `json:"data"`
	Service *serviceSpec `json:"service"`
}

type apiCallSpec struct {
	requestSpec `json:",inline"`
	JMESPath    string `json:"jmesPath"`
	Default     any    `json:"default"`
}

type dataSpec struct {
	Key   string `json:"key"`
	Value any    `json:"value"`
}

type serviceSpec struct {
	URL      string       `json:"url"`
	CABundle string       `json:"caBundle"`
	Headers  []headerSpec `json:"headers"`
}

type headerSpec struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// referenceSpec names a GlobalContextEntry, or one of its projections.
type referenceSpec struct {
	Name     string `json:"name"`
	JMESPath string `json:"jmesPath"`
}

// globalEntrySpec is the spec of a GlobalContextEntry.
type globalEntrySpec struct {
	KubernetesResource *struct {
		Group     string `json:"group"`
		Version   string `json:"version"`
		Resource  string `json:"resource"`
		Namespace string `json:"namespace"`
	} `json:"kubernetesResource"`
	APICall     *requestSpec    `json:"apiCall"`
	Projections []referenceSpec `json:"projections"`
}

// deletingSpec is the spec of a DeletingPolicy or NamespacedDeletingPolicy.
type deletingSpec struct {
	Schedule                  string                                 `json:"schedule"`
	MatchConstraints          admissionregistrationv1.MatchResources `json:"matchConstraints"`
	Conditions                []expressionSpec                       `json:"conditions"`
	Variables                 []expressionSpec                       `json:"variables"`
	DeletionPropagationPolicy metav1.DeletionPropagation             `json:"deletionPropagationPolicy"`
}

type expressionSpec struct {
	Name       string `json:"name"`
	Expression string `json:"expression"`
}
