package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/protect"
	"github.com/winnow-dev/winnow/internal/trash"
)

const (
	homeFlag      = "winnow-namespace"
	protectedFlag = "protected-namespaces"

	defaultHome    = "winnow-system"
	controllerName = "winnow-controller"
)

// installation is how Winnow is set up in the cluster, as far as the caller may see.
type installation struct {
	namespace string
	// deployment is nil if there is none, or if err says that it cannot be read.
	deployment *appsv1.Deployment
	err        error
	// unsure says why the controller may protect namespaces that guard does not.
	unsure error
	guard  *protect.Guard
	controllerFlags

	rights map[kube.Access]bool
}

// controllerFlags are those of the controller's settings that bear on the plugin.
type controllerFlags struct {
	protected, watched        []string
	dryRun, leaderElect       bool
	manageCerts               bool
	backupMaxBytes            int64
	tlsSecret, config         string
	leaseName, leaseNamespace string
}

func (c *controllerFlags) bind(fs *pflag.FlagSet) {
	fs.StringSliceVar(&c.protected, protectedFlag, protect.DefaultNamespaces(), "")
	fs.StringSliceVar(&c.watched, "watch-namespaces", nil, "")
	fs.BoolVar(&c.dryRun, "dry-run", false, "")
	fs.BoolVar(&c.leaderElect, "leader-elect", true, "")
	fs.BoolVar(&c.manageCerts, "manage-certs", true, "")
	fs.Int64Var(&c.backupMaxBytes, "backup-max-bytes", trash.DefaultLimit, "")
	fs.StringVar(&c.tlsSecret, "tls-secret", "winnow-tls", "")
	fs.StringVar(&c.config, "config", "", "")
	fs.StringVar(&c.leaseName, "leader-elect-resource-name", "", "")
	fs.StringVar(&c.leaseNamespace, "leader-elect-resource-namespace", "", "")
}

func (s *session) findInstallation(ctx context.Context) *installation {
	i := &installation{namespace: s.home, rights: map[kube.Access]bool{}}
	fs := pflag.NewFlagSet(controllerName, pflag.ContinueOnError)
	i.bind(fs)
	protected := s.protected
	if i.deployment, i.err = s.findController(ctx); i.deployment != nil {
		i.namespace = i.deployment.Namespace
		if err := parseContainer(fs, i.container()); err != nil {
			i.unsure = err
			s.warn("Cannot follow the settings of the controller: %v", err)
		}
		if i.config != "" {
			i.unsure = fmt.Errorf("it also reads %s", i.config)
			s.warn("The controller also reads settings from %s, which cannot be seen from here. Repeat any --%s that are in it.", i.config, protectedFlag)
		}
		if !s.changed(protectedFlag) {
			protected = nil
		}
		protected = slices.Concat(protected, i.protected)
	}
	i.unsure = cmp.Or(i.err, i.unsure)
	i.guard = protect.NewGuard(slices.Concat(protected, []string{i.namespace})...)
	return i
}

// findController looks in Winnow's namespace and then, unless that was given, in the
// webhook's. It searches no others: any tenant can give a Deployment that name.
func (s *session) findController(ctx context.Context) (*appsv1.Deployment, error) {
	res, err := s.cluster.Catalog().Find(schema.GroupKind{Group: appsv1.GroupName, Kind: "Deployment"})
	if err != nil {
		return nil, err
	}
	found, err := s.cluster.Get(ctx, kube.Query{Resource: res, Namespace: s.home, Detail: kube.Body}, controllerName)
	if found == nil && err == nil && !s.changed(homeFlag) {
		if namespace := s.webhookNamespace(ctx); namespace != "" {
			found, err = s.cluster.Get(ctx, kube.Query{Resource: res, Namespace: namespace, Detail: kube.Body}, controllerName)
		}
	}
	if found == nil || err != nil {
		return nil, err
	}
	typed, err := found.Typed()
	deployment, ok := typed.(*appsv1.Deployment)
	if err != nil || !ok || len(deployment.Spec.Template.Spec.Containers) == 0 {
		return nil, fmt.Errorf("cannot read %s", found.Ref())
	}
	return deployment, nil
}

// webhookNamespace returns "" if there is no webhook configuration that the caller may read.
func (s *session) webhookNamespace(ctx context.Context) string {
	res, err := s.cluster.Catalog().Find(schema.GroupKind{Group: admissionregistrationv1.GroupName, Kind: "ValidatingWebhookConfiguration"})
	if err != nil {
		return ""
	}
	o, _ := s.cluster.Get(ctx, kube.Query{Resource: res, Detail: kube.Body}, webhookConfiguration)
	if o == nil {
		return ""
	}
	typed, _ := o.Typed()
	if c, ok := typed.(*admissionregistrationv1.ValidatingWebhookConfiguration); ok && len(c.Webhooks) > 0 && c.Webhooks[0].ClientConfig.Service != nil {
		return c.Webhooks[0].ClientConfig.Service.Namespace
	}
	return ""
}

// container returns nil if no controller was found.
func (i *installation) container() *corev1.Container {
	if i.deployment == nil {
		return nil
	}
	containers := i.deployment.Spec.Template.Spec.Containers
	return &containers[max(0, slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == "controller" }))]
}

// parseContainer sets flags as a server would from its arguments and
// environment, and passes over those that are not defined.
func parseContainer(fs *pflag.FlagSet, container *corev1.Container) error {
	fs.ParseErrorsAllowlist.UnknownFlags = true
	fs.SetOutput(io.Discard)
	if err := fs.Parse(container.Args); err != nil {
		return err
	}
	for _, variable := range container.Env {
		name, ours := strings.CutPrefix(variable.Name, "WINNOW_")
		flag := fs.Lookup(strings.ToLower(strings.ReplaceAll(name, "_", "-")))
		if !ours || flag == nil || flag.Changed {
			continue
		}
		if variable.ValueFrom != nil {
			return fmt.Errorf("%s comes from another object", variable.Name)
		}
		if err := fs.Set(flag.Name, variable.Value); err != nil {
			return err
		}
	}
	return nil
}

// checkProtections refuses to go on without the controller's protected namespaces.
// Someone who may not read them can still work in a namespace that they have named.
func (s *session) checkProtections(confined bool) error {
	switch err := s.install.unsure; {
	case err == nil || s.changed(protectedFlag):
	case confined && apierrors.IsForbidden(err):
		s.warn("Taking the default --%s, since you may not read the Deployment %s.", protectedFlag, controllerName)
	default:
		return fmt.Errorf("cannot tell which namespaces the controller protects, so name them with --%s: %w", protectedFlag, err)
	}
	return nil
}

// controllerMay asks whether the installed controller has a right. It takes the
// right to create SubjectAccessReviews, which few users have.
func (s *session) controllerMay(ctx context.Context, access kube.Access) (bool, error) {
	i := s.install
	if allowed, known := i.rights[access]; known {
		return allowed, nil
	}
	if i.deployment == nil || s.client == nil {
		return false, cmp.Or(i.err, fmt.Errorf("there is no Deployment %s", controllerName))
	}
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	review, err := s.client.Typed.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               serviceaccount.MakeUsername(i.namespace, cmp.Or(i.deployment.Spec.Template.Spec.ServiceAccountName, "default")),
			Groups:             append(serviceaccount.MakeGroupNames(i.namespace), user.AllAuthenticated),
			ResourceAttributes: access.Attributes(),
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return false, err
	}
	i.rights[access] = review.Status.Allowed
	return review.Status.Allowed, nil
}

// obstacle says what is known to keep the controller from using a right, or returns "".
func (s *session) obstacle(ctx context.Context, access kube.Access) string {
	switch i := s.install; {
	case s.client == nil || i.err != nil:
		return ""
	case len(i.watched) > 0 && !slices.Contains(i.watched, access.Namespace):
		// Another shard may cover it.
		return ""
	case i.deployment == nil:
		return "no controller is installed"
	case i.dryRun:
		return "the controller runs with --dry-run"
	}
	if allowed, err := s.controllerMay(ctx, access); err == nil && !allowed {
		return "the controller may not " + access.String()
	}
	return ""
}
