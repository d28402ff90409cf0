package usage

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/winnow-dev/winnow/internal/kube"
)

// convention recognises objects that something reads although nothing names them.
type convention struct {
	user  string
	kinds kinds
	// Any one of these is enough. An entry that ends in * is a prefix, and a
	// mark is a label or annotation, as key or key=value.
	names, namespaces, marks, secretTypes list
}

var conventions = []convention{
	{user: "the platform", kinds: podUses | role, namespaces: list{"openshift", "openshift-*"}},
	{user: "the platform", kinds: configMap, names: list{
		"kube-root-ca.crt", "openshift-service-ca.crt", "istio-ca-root-cert", "aws-auth", "cluster-info", "kubeadm-config", "kubelet-config*",
		"kube-proxy", "extension-apiserver-authentication", "cluster-autoscaler-status", "amazon-vpc-cni", "ingress-uid", "argocd-*",
	}},
	{
		user: "the platform", kinds: secret, secretTypes: list{string(corev1.SecretTypeBootstrapToken), "k3s.cattle.io/node-password"},
		names: list{"bootstrap-token-*", "k3s-serving", "rke2-serving", "kubeadmin", "kubernetes-dashboard-*", "argocd-*"},
	},
	{user: "the platform", kinds: serviceAccount, names: list{"default"}},
	{user: "the platform", kinds: role | clusterRole, names: list{"system:*", "eks:*"}},
	{user: "the platform", kinds: podUses | role | clusterRole, marks: list{"kubernetes.io/bootstrapping", "addonmanager.kubernetes.io/mode", "eks.amazonaws.com/component"}},
	{user: "whoever holds its token", kinds: secret, secretTypes: list{string(corev1.SecretTypeServiceAccountToken)}},
	{user: "Helm, as release history", kinds: configMap | secret, marks: list{"owner=helm", "OWNER=TILLER"}, secretTypes: list{"helm.sh/release.*"}},
	{user: "a leader election", kinds: configMap, marks: list{"control-plane.alpha.kubernetes.io/leader"}},
	{user: "a sidecar that loads it by label", kinds: configMap | secret, marks: list{
		"grafana_*", "prometheus_rule*", "role=alert-rules", "loki_rule", "fluentd*", "openpolicyagent.org/*", "logging.csp.vmware.com/*",
	}},
	{user: "a controller that copies it", kinds: configMap | secret | serviceAccount | role, marks: list{
		"reflector.v1.k8s.emberstack.com/*", "replicator.v1.mittwald.de/*", "kubed.appscode.com/sync",
	}},
	{user: "Argo CD", kinds: configMap | secret, marks: list{"argocd.argoproj.io/secret-type", "app.kubernetes.io/part-of=argocd"}},
	{user: "Sealed Secrets, as a key", kinds: secret, marks: list{"sealedsecrets.bitnami.com/sealed-secrets-key"}},
	{user: "Terraform, as state", kinds: secret, marks: list{"tfstate"}},
	{user: "Cluster API", kinds: secret, marks: list{"cluster.x-k8s.io/cluster-name"}, secretTypes: list{"cluster.x-k8s.io/secret"}},
	{user: "a webhook, as its CA", kinds: secret, marks: list{"cert-manager.io/allow-direct-injection"}},
	{user: "a cloud workload identity", kinds: serviceAccount, marks: list{
		"eks.amazonaws.com/role-arn", "iam.gke.io/gcp-service-account", "azure.workload.identity/*", "vault.hashicorp.com/*",
	}},
	{user: "a stopped database or workspace", kinds: claim, marks: list{"cnpg.io/cluster", "controller.devfile.io/*", "com.coder.workspace.id"}},
}

// byConvention describes a user that the object itself gives away, if any.
func byConvention(kind kinds, o *kube.Object) (string, error) {
	// If the owner is gone, Kubernetes collects the object without our help.
	if len(o.OwnerReferences) > 0 {
		return "its owner, " + o.OwnerReferences[0].Kind + " " + o.OwnerReferences[0].Name, nil
	}
	var secretType string
	if kind == secret {
		decoded, err := o.Typed()
		if err != nil {
			return "", err
		}
		if s, ok := decoded.(*corev1.Secret); ok {
			secretType = string(s.Type)
		}
		if strings.HasSuffix(o.Name, ".node-password.k3s") || strings.HasSuffix(o.Name, ".node-password.rke2") {
			return "the platform", nil
		}
	}
	for i := range conventions {
		c := &conventions[i]
		if c.kinds&kind != 0 && (matches(c.names, o.Name) || matches(c.namespaces, o.Namespace) || matches(c.secretTypes, secretType) ||
			hasMark(c.marks, o.Labels) || hasMark(c.marks, o.Annotations)) {
			return c.user, nil
		}
	}
	return "", nil
}

func matches(patterns list, text string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return match(pattern, text) })
}

func match(pattern, text string) bool {
	if prefix, ok := strings.CutSuffix(pattern, "*"); ok {
		return strings.HasPrefix(text, prefix)
	}
	return pattern == text
}

func hasMark(patterns list, marks map[string]string) bool {
	for _, pattern := range patterns {
		wantKey, wantValue, exact := strings.Cut(pattern, "=")
		for key, value := range marks {
			if match(wantKey, key) && (!exact || value == wantValue) {
				return true
			}
		}
	}
	return false
}
