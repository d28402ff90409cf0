package multicluster

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/winnow-dev/winnow/internal/kube"
)

// What is where on the hub.
const (
	hubNamespace  = "winnow-hub"
	rosterName    = "members"
	memberPrefix  = "winnow-member-"
	heartbeatName = "heartbeat"
	recordPrefix  = "export."
)

// MaxClusterName keeps a member's hub namespace within the length of a name.
const MaxClusterName = validation.DNS1123LabelMaxLength - len(memberPrefix)

const (
	// labelPublished marks what a member wrote to the hub.
	labelPublished = "winnow.dev/published"
	// labelImported marks what was derived from the hub. It holds the Service's name.
	labelImported = "winnow.dev/imported"
	// sliceManager keeps Kubernetes' own controllers away from imported slices.
	sliceManager = "multicluster.winnow.dev"

	annotationDerived = "multicluster.kubernetes.io/derived-service"
	// These list the keys that an export put on a ServiceImport, so that they can
	// be taken off again without touching anyone else's.
	annotationLabelKeys      = "winnow.dev/exported-labels"
	annotationAnnotationKeys = "winnow.dev/exported-annotations"
	// annotationSilent lists silent members, so that a restart does not bring their endpoints back.
	annotationSilent = "winnow.dev/silent-clusters"
)

// IsClusterName reports whether a member may be called name.
func IsClusterName(name string) bool { return isLabel(name) && len(name) <= MaxClusterName }

func isLabel(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }

// recordName joins with dots, which neither a namespace nor a Service can hold.
func recordName(key string) string { return recordPrefix + strings.Replace(key, "/", ".", 1) }

// recordKey undoes recordName.
func recordKey(configMap string) (key string, ok bool) {
	rest, ok := strings.CutPrefix(configMap, recordPrefix)
	namespace, name, _ := strings.Cut(rest, ".")
	return kube.Key(namespace, name), ok && isLabel(namespace) && isLabel(name)
}

// digest has 128 bits, so that nobody can search for two names that share one.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// derivedName keeps as much of the name as fits in a Service's 63 characters.
func derivedName(service string) string {
	return "derived-" + service[:min(len(service), 22)] + "-" + digest(service)
}

// sliceName covers the family too, because a slice's address type cannot change.
func sliceName(service, cluster, source string, family corev1.IPFamily) string {
	return service + "." + cluster + "." + digest(string(family)+"/"+source)
}

// sliceSource returns the cluster in a name made by sliceName.
func sliceSource(name string) string { return strings.Split(name, ".")[1] }

// subject is the Service that an object has to do with.
type subject struct {
	key string
	// ours is true if Winnow made the object. That takes both the mark and the
	// name that goes with it, so that a user's copy of one is not mistaken for ours.
	ours bool
}

func exportSubject(o metav1.Object) subject {
	return subject{key: kube.Key(o.GetNamespace(), o.GetName())}
}

func importSubject(o metav1.Object) subject {
	return subject{kube.Key(o.GetNamespace(), o.GetName()), o.GetLabels()[labelImported] == o.GetName()}
}

func serviceSubject(o metav1.Object) subject {
	if service := o.GetLabels()[labelImported]; service != "" && o.GetName() == derivedName(service) {
		return subject{kube.Key(o.GetNamespace(), service), true}
	}
	return exportSubject(o)
}

func sliceSubject(o metav1.Object) subject {
	service, parts := o.GetLabels()[labelImported], strings.Split(o.GetName(), ".")
	if len(parts) == 3 && parts[0] == service && len(parts[2]) == len(digest("")) && strings.Trim(parts[2], "0123456789abcdef") == "" {
		return subject{kube.Key(o.GetNamespace(), service), true}
	}
	if service = o.GetLabels()[discoveryv1.LabelServiceName]; service == "" {
		return subject{}
	}
	return subject{key: kube.Key(o.GetNamespace(), service)}
}

func recordSubject(o metav1.Object) subject {
	key, ok := recordKey(o.GetName())
	if !ok {
		return subject{}
	}
	return subject{key, isPublished(o)}
}

func isPublished(o metav1.Object) bool { return o.GetLabels()[labelPublished] == "true" }
