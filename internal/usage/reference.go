package usage

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/winnow-dev/winnow/internal/kube"
)

// kinds is a set of the kinds that can be referred to.
type kinds uint8

const (
	configMap kinds = 1 << iota
	secret
	claim
	serviceAccount
	role
	clusterRole
	// anyKind is whatever a policy with usedBy targets.
	anyKind

	podUses = configMap | secret | claim | serviceAccount
)

var kindOf = map[schema.GroupKind]kinds{
	{Kind: "ConfigMap"}:                                       configMap,
	{Kind: "Secret"}:                                          secret,
	{Kind: "PersistentVolumeClaim"}:                           claim,
	{Kind: "ServiceAccount"}:                                  serviceAccount,
	{Group: "rbac.authorization.k8s.io", Kind: "Role"}:        role,
	{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}: clusterRole,
}

// Wildcards, which no namespace or name can equal.
const (
	anyNamespace = "%"
	anyName      = "%"
	// anyOrdinal ends the name of every claim made from one template of a StatefulSet.
	anyOrdinal = "-%"
)

type reference struct {
	kind            kinds
	namespace, name string
}

// references returns every reference that would mean the object.
func references(kind kinds, o *kube.Object) []reference {
	names := []string{o.Name}
	if kind == serviceAccount {
		names = append(names, anyName)
	}
	if stem := strings.TrimRight(o.Name, "0123456789"); kind == claim && stem != o.Name && strings.HasSuffix(stem, "-") {
		names = append(names, strings.TrimSuffix(stem, "-")+anyOrdinal)
	}
	refs := make([]reference, 0, 4)
	for _, name := range names {
		refs = append(refs, reference{kind, o.Namespace, name}, reference{kind, anyNamespace, name})
	}
	return refs
}

type matcher func(*kube.Object) bool

// collector gathers what one referrer uses.
type collector struct {
	// home is the namespace of a reference that names none.
	home       string
	references []reference
	// matchers stand for references that name no one object.
	matchers []matcher
}

func (c *collector) add(kind kinds, name string) { c.addIn(kind, "", name) }

func (c *collector) addIn(kind kinds, namespace, name string) {
	if name == "" {
		return
	}
	if namespace == "" {
		namespace = c.home
	}
	for one := configMap; one <= anyKind; one <<= 1 {
		if kind&one != 0 {
			c.references = append(c.references, reference{one, namespace, name})
		}
	}
}

// addKey takes name or namespace/name. Either part may be a variable that
// something else fills in; a namespace like that could be any.
func (c *collector) addKey(kind kinds, key string) {
	namespace, name := kube.SplitKey(key)
	if strings.Contains(namespace, "$") {
		namespace = anyNamespace
	}
	c.addIn(kind, namespace, name)
}
