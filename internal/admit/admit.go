// Package admit holds Winnow's admission checks, free of HTTP.
//
// The chart's selectors and match conditions only spare the webhook traffic:
// every check gives the same answer without them. No check writes anything, so
// a dry run needs no special case.
package admit

import (
	"errors"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/protect"
)

// Options are what the checks work with.
type Options struct {
	Cluster    kube.Cluster
	Authorizer Authorizer
	Guard      *protect.Guard
	// Controller is who runs the rules. If it has no name, nobody is warned of
	// the rights that it lacks.
	Controller User
	// Sharded is true if the controller applies marks namespace by namespace.
	Sharded bool
	// Now defaults to time.Now.
	Now func() time.Time
}

// Checks decides admission requests. It is safe for concurrent use.
type Checks struct {
	options Options
	// markRights holds what the controller lacks to apply marks, by kind and scope.
	markRights *cache.LRUExpireCache
}

// New makes no request.
func New(options Options) *Checks {
	if options.Now == nil {
		options.Now = time.Now
	}
	return &Checks{options: options, markRights: cache.NewLRUExpireCache(maxCachedScopes)}
}

func resourceOf(request *admissionv1.AdmissionRequest) *kube.Resource {
	res := &kube.Resource{GroupVersionResource: schema.GroupVersionResource(request.Resource), Kind: request.Kind.Kind}
	// A request about a Namespace is made within that namespace.
	res.Namespaced = request.Namespace != "" && !res.Is(kube.NamespaceKind)
	return res
}

// errUndecodable stands in for the decoder's error, which could quote a Secret.
var errUndecodable = errors.New("the review does not hold a Kubernetes object")

// decodeMetadata skips over the body of one of a request's objects.
func decodeMetadata(request *admissionv1.AdmissionRequest, raw runtime.RawExtension) (*kube.Object, error) {
	var partial metav1.PartialObjectMetadata
	if kube.SkimJSON(raw.Raw, &partial) != nil {
		return nil, errUndecodable
	}
	return kube.FromMetadata(resourceOf(request), &partial.ObjectMeta), nil
}

// decode reads all of one of a request's objects.
func decode(request *admissionv1.AdmissionRequest, raw runtime.RawExtension) (*kube.Object, map[string]any, error) {
	var content map[string]any
	if json.Unmarshal(raw.Raw, &content) != nil {
		return nil, nil, errUndecodable
	}
	o, err := kube.FromContent(resourceOf(request), content)
	if err != nil {
		return nil, nil, errUndecodable
	}
	return o, content, nil
}

// enumerate joins the first few items, and counts the rest.
func enumerate[T any](items []T, most int) string {
	var text string
	for i, item := range items {
		if i == most {
			return fmt.Sprintf("%s and %d more", text, len(items)-most)
		}
		if i > 0 {
			text += ", "
		}
		text += fmt.Sprint(item)
	}
	return text
}
