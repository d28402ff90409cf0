package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/internal/cli/view"
	"github.com/winnow-dev/winnow/internal/kube"
)

// clockSlack is allowed between this machine's clock and the leader's.
const clockSlack = 15 * time.Second

type health string

const (
	healthy   health = "OK"
	doubtful  health = "Warning"
	broken    health = "Failed"
	unchecked health = "Skipped"
)

type checkReport struct {
	Check   string `json:"check"`
	Result  health `json:"result"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

// checkup gathers the results of one check after another.
type checkup struct {
	*session
	check   string
	reports []checkReport
}

func (c *checkup) report(result health, fix, format string, args ...any) {
	c.reports = append(c.reports, checkReport{c.check, result, fmt.Sprintf(format, args...), fix})
}

// unread reports an error that kept a check from being made.
func (c *checkup) unread(err error) {
	if apierrors.IsForbidden(err) {
		c.report(unchecked, "Run doctor as someone who has that right.", "%v", err)
	} else {
		c.report(broken, "Try again; if this lasts, look at the API server.", "%v", err)
	}
}

func (c *checkup) helmFix() string {
	return fmt.Sprintf("Install or repair the release: helm upgrade --install winnow CHART -n %s --create-namespace", c.install.namespace)
}

func (c *checkup) podsFix(component string) string {
	return fmt.Sprintf("See why with: kubectl -n %s describe pods -l app.kubernetes.io/component=%s, and kubectl -n %[1]s logs deploy/winnow-%[2]s", c.install.namespace, component)
}

func (s *session) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check the installation, and say how to fix what is wrong",
		Long: `Check the CRDs, the leader, the webhook and its certificate, the controller's
rights and every policy. Nothing is changed. The exit code is 1 if a check fails.`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error { return s.doctor(cmd.Context()) },
	}
}

func (s *session) doctor(ctx context.Context) error {
	if _, err := s.prepare(ctx); err != nil {
		return err
	}
	c := &checkup{session: s}
	for _, check := range []struct {
		name string
		run  func(context.Context)
	}{
		{"CRDs", c.crds}, {"Discovery", c.discovery}, {"Controller", c.controller}, {"Leader", c.leader},
		{"Webhook", c.webhook}, {"Certificate", c.certificate}, {"Rights", c.rights}, {"Policies", c.policies},
	} {
		c.check = check.name
		ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
		check.run(ctx)
		cancel()
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.format.Structured() {
		if err := view.List(s.out, s.format, view.NewHeader("Doctor"), slices.Values(c.reports)); err != nil {
			return err
		}
	} else {
		c.print()
	}
	if slices.ContainsFunc(c.reports, func(r checkReport) bool { return r.Result == broken }) {
		return exit(exitError)
	}
	return nil
}

func (c *checkup) print() {
	styles := map[health]view.Style{healthy: view.Green, doubtful: view.Yellow, broken: view.Red, unchecked: view.Dim}
	var rows [][]view.Cell
	for _, r := range c.reports {
		rows = append(rows, []view.Cell{{Text: r.Check}, styles[r.Result].Text(string(r.Result)), {Text: r.Message}})
		if r.Fix != "" {
			rows = append(rows, view.Cells("", "", "Fix: "+r.Fix))
		}
	}
	c.out.Table("", []string{"CHECK", "RESULT", "DETAIL"}, slices.Values(rows))
}

// ownKinds returns the kinds in Winnow's group that the cluster serves.
func (c *checkup) ownKinds() []*kube.Resource {
	return slices.DeleteFunc(c.cluster.Catalog().Preferred(), func(res *kube.Resource) bool { return res.Group != v1.GroupName })
}

func (c *checkup) crds(context.Context) {
	var served, missing []string
	for _, res := range c.ownKinds() {
		served = append(served, res.Kind)
	}
	for _, kind := range ownKindNames() {
		if !slices.Contains(served, kind) {
			missing = append(missing, kind)
		}
	}
	if len(missing) > 0 {
		c.report(broken, c.helmFix(), "not served: %s", strings.Join(missing, ", "))
	} else {
		c.report(healthy, "", "served: %s", strings.Join(served, ", "))
	}
}

func (c *checkup) discovery(context.Context) {
	if failed := c.cluster.Catalog().FailedGroups(); len(failed) > 0 {
		c.report(doubtful, "Repair or delete the APIService that is not Available in: kubectl get apiservices",
			"not answering: %s; until they do, no Namespace is removed", strings.Join(failed, ", "))
	} else {
		c.report(healthy, "", "every API group answers")
	}
}

func (c *checkup) controller(context.Context) {
	switch i := c.install; {
	case i.err != nil:
		c.unread(i.err)
	case i.deployment == nil:
		c.report(broken, c.helmFix(), "there is no Deployment %s", controllerName)
	case i.deployment.Spec.Replicas != nil && *i.deployment.Spec.Replicas == 0:
		c.report(broken, fmt.Sprintf("kubectl -n %s scale deploy/%s --replicas=1", i.namespace, controllerName), "it is scaled to 0")
	case i.dryRun:
		c.report(doubtful, "Set the chart's controller.dryRun to false once its reports look right.", "it runs with --dry-run, and removes nothing")
	default:
		c.report(healthy, "", "installed in %s, with image %s", i.namespace, i.container().Image)
	}
}

func (c *checkup) leader(ctx context.Context) {
	i := c.install
	if !i.leaderElect {
		c.report(unchecked, "", "leader election is off")
		return
	}
	namespace, name := cmp.Or(i.leaseNamespace, i.namespace), cmp.Or(i.leaseName, controllerName)
	leases, err := c.client.Typed.CoordinationV1().Leases(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		c.unread(err)
		return
	}
	found := false
	for _, lease := range leases.Items {
		// A shard's Lease has a hash of its namespaces added to the name.
		isMain := lease.Name == name && (len(i.watched) == 0 || i.leaseName != "")
		if !isMain && !strings.HasPrefix(lease.Name, controllerName+"-") {
			continue
		}
		switch holder := liveHolder(&lease); {
		case holder != "":
			found = found || isMain || len(i.watched) > 0
			c.report(healthy, "", "%s holds the Lease %s", holder, lease.Name)
		case !isMain:
			c.report(doubtful, "If that shard was retired, delete its Lease. "+c.podsFix("controller"), "nobody holds the Lease %s", lease.Name)
		}
	}
	if !found {
		c.report(broken, c.podsFix("controller"), "no controller holds the Lease %s/%s, so nothing is being removed", namespace, name)
	}
}

func liveHolder(lease *coordinationv1.Lease) string {
	spec := lease.Spec
	if spec.HolderIdentity == nil || spec.RenewTime == nil || spec.LeaseDurationSeconds == nil ||
		time.Since(spec.RenewTime.Time) > time.Duration(*spec.LeaseDurationSeconds)*time.Second+clockSlack {
		return ""
	}
	return *spec.HolderIdentity
}
