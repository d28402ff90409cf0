package usage

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/winnow-dev/winnow/internal/kube"
)

// readFunc collects the references of one object that paths cannot describe.
type readFunc func(*collector, *kube.Object) error

func typed[T any](read func(*collector, *T) error) readFunc {
	return func(c *collector, o *kube.Object) error {
		decoded, err := o.Typed()
		if err != nil {
			return err
		}
		value, ok := any(decoded).(*T)
		if !ok {
			return fmt.Errorf("version %s of %s is not known", o.Resource.Version, o.Resource)
		}
		return read(c, value)
	}
}

func readPod(c *collector, pod *corev1.Pod) error {
	c.podSpec(pod.Name, &pod.Spec)
	return nil
}

func readStatefulSet(c *collector, set *appsv1.StatefulSet) error {
	// Every ordinal counts: scaling up again expects the old data.
	for i := range set.Spec.VolumeClaimTemplates {
		template := &set.Spec.VolumeClaimTemplates[i]
		c.add(claim, template.Name+"-"+set.Name+anyOrdinal)
		c.claimSource(&template.Spec)
	}
	return nil
}

func readClaim(c *collector, pvc *corev1.PersistentVolumeClaim) error {
	c.claimSource(&pvc.Spec)
	return nil
}

func readTokenSecret(c *collector, o *kube.Object) error {
	c.add(serviceAccount, o.Annotations[corev1.ServiceAccountNameKey])
	return nil
}

func readIngress(c *collector, ingress *networkingv1.Ingress) error {
	for _, tls := range ingress.Spec.TLS {
		c.add(secret, tls.SecretName)
	}
	for key, value := range ingress.Annotations {
		switch key = strings.ToLower(key); {
		case strings.HasSuffix(key, "secret"), strings.HasSuffix(key, "secret-name"):
			c.addKey(secret, value)
		case strings.HasSuffix(key, "-headers"), strings.HasSuffix(key, "configmap"):
			c.addKey(configMap, value)
		}
	}
	return nil
}

// templateVariable matches a part of a name, such as ${pvc.name}, that a provisioner fills in.
var templateVariable = regexp.MustCompile(`\$\{[^}]*\}`)

// readStorageParameters reads pairs such as csi.storage.k8s.io/provisioner-secret-name
// and ...-secret-namespace, and the in-tree adminSecretName and adminSecretNamespace.
func readStorageParameters(c *collector, o *kube.Object) error {
	content, err := o.Content()
	if err != nil {
		return err
	}
	parameters, _, err := unstructured.NestedStringMap(content, "parameters")
	for key, name := range parameters {
		if lower := strings.ToLower(key); !strings.HasSuffix(lower, "secret-name") && !strings.HasSuffix(lower, "secretname") {
			continue
		}
		namespace := parameters[key+"space"]
		if strings.Contains(namespace, "$") {
			namespace = anyNamespace
		}
		pattern := templateVariable.ReplaceAllString(name, "*")
		if pattern == name {
			c.addIn(secret, namespace, name)
			continue
		}
		c.matchers = append(c.matchers, func(o *kube.Object) bool {
			fits, _ := path.Match(pattern, o.Name)
			return fits && (namespace == anyNamespace || namespace == o.Namespace)
		})
	}
	return err
}

func readRole(c *collector, r *rbacv1.Role) error {
	c.policyRules(r.Rules)
	return nil
}

func (c *collector) policyRules(rules []rbacv1.PolicyRule) {
	for _, rule := range rules {
		for resource, kind := range map[string]kinds{"configmaps": configMap, "secrets": secret, "serviceaccounts": serviceAccount, "serviceaccounts/token": serviceAccount} {
			if slices.Contains(rule.Resources, resource) || slices.Contains(rule.Resources, rbacv1.ResourceAll) {
				for _, name := range rule.ResourceNames {
					c.add(kind, name)
				}
			}
		}
	}
}

func readRoleBinding(c *collector, b *rbacv1.RoleBinding) error {
	c.binding(b.RoleRef, b.Subjects)
	return nil
}

func readClusterRoleBinding(c *collector, b *rbacv1.ClusterRoleBinding) error {
	c.binding(b.RoleRef, b.Subjects)
	return nil
}

// binding leaves out the group of all ServiceAccounts, which every cluster binds.
func (c *collector) binding(to rbacv1.RoleRef, subjects []rbacv1.Subject) {
	if to.Kind == "Role" {
		c.add(role, to.Name)
	} else {
		c.addIn(clusterRole, anyNamespace, to.Name)
	}
	for _, s := range subjects {
		if s.Kind == rbacv1.ServiceAccountKind {
			c.addIn(serviceAccount, s.Namespace, s.Name)
		} else if namespace, ok := strings.CutPrefix(s.Name, "system:serviceaccounts:"); ok {
			c.addIn(serviceAccount, namespace, anyName)
		} else if account, ok := strings.CutPrefix(s.Name, "system:serviceaccount:"); ok {
			c.addKey(serviceAccount, strings.Replace(account, ":", "/", 1))
		}
	}
}

func readClusterRole(c *collector, r *rbacv1.ClusterRole) error {
	c.policyRules(r.Rules)
	if r.AggregationRule == nil {
		return nil
	}
	for i := range r.AggregationRule.ClusterRoleSelectors {
		selector, err := metav1.LabelSelectorAsSelector(&r.AggregationRule.ClusterRoleSelectors[i])
		if err != nil {
			return err
		}
		c.matchers = append(c.matchers, func(o *kube.Object) bool { return selector.Matches(labels.Set(o.Labels)) })
	}
	return nil
}

func readIstioCredentials(c *collector, o *kube.Object) error {
	content, err := o.Content()
	walk(content, []string{"spec", "**", "*[cC]redentialName*"}, func(value any) {
		if name, ok := value.(string); ok {
			c.addKey(secret, name)
			c.addKey(secret, name+"-cacert")
		}
	})
	return err
}

func readExternalSecret(c *collector, o *kube.Object) error {
	content, err := o.Content()
	target, _, _ := unstructured.NestedString(content, "spec", "target", "name")
	c.add(secret, cmp.Or(target, o.Name))
	return err
}

func readAlertmanager(c *collector, o *kube.Object) error {
	c.add(secret, "alertmanager-"+o.Name)
	return nil
}
