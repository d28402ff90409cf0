// Package v1 holds the winnow.dev/v1 API: the policy kinds, and the keys of the
// marks that Winnow reads on other objects.
//
// Every struct under a policy's spec preserves unknown fields, and every field
// that narrows a policy is nullable. The API server would otherwise drop a
// misspelt or blank field before admission sees it, and the policy would
// silently match more than its author meant.
//
// +kubebuilder:object:generate=true
// +groupName=winnow.dev
package v1
