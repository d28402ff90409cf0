package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/test/harness"
)

const (
	policiesPerCRD = 4
	crdGroup       = "bench.example"

	crdRights = `
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: bench},
 rules: [{apiGroups: [bench.example], resources: ["*"], verbs: [get, list, watch, delete]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: bench},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: bench},
 subjects: [{kind: ServiceAccount, namespace: winnow-system, name: winnow-controller}]}`
)

// idle runs four continuous policies on each of 200 custom kinds, and 200 on ConfigMaps.
func idle(ctx context.Context, b *bench) error {
	crds := max(1, int(math.Round(200*b.scale)))
	policies := crds * (policiesPerCRD + 1)
	if err := b.load(ctx, dataset{}, 0); err != nil {
		return err
	}
	if err := b.createPolicies(ctx, crds, policies); err != nil {
		return err
	}
	watches := func() (float64, error) {
		return b.serverMetric(ctx, "apiserver_longrunning_requests", `verb="WATCH"`, `resource="configmaps"`)
	}
	var (
		cpu           percent
		before, after float64
	)
	peak, err := b.withController(ctx, b.table.row, unlimited(), func(s *harness.Server) error {
		err := await(ctx, func() error { return b.allHaveRun(ctx, policies) })
		if err != nil {
			return err
		}
		if err = awaitQuiet(ctx, s); err != nil {
			return err
		}
		if cpu, err = b.idleCPU(s); err == nil {
			before, err = watches()
		}
		return err
	})
	if err != nil {
		return err
	}
	// The controller's watches are those that end with it.
	err = harness.Until(ctx, func() (err error) {
		if after, err = watches(); err == nil && after >= before {
			err = errors.New("no watch of ConfigMaps ended with the controller")
		}
		return err
	})
	if err != nil {
		return err
	}
	b.table.add(fmt.Sprintf("Peak memory for %s policies and %s CRDs", number(policies), number(crds)), atMost(peak, 120))
	b.table.add(fmt.Sprintf("Watches for the %s policies on ConfigMaps", number(crds)), atMost(number(before-after), 1))
	b.table.add("CPU while waiting", plain(cpu))
	return nil
}

func (b *bench) createPolicies(ctx context.Context, crds, policies int) error {
	if err := b.admin.Apply(ctx, "", crdRights); err != nil {
		return err
	}
	err := harness.Parallel(crds, func(i int) error {
		return b.admin.Apply(ctx, "", harness.CRD(crdGroup, "v1", fmt.Sprint("Kind", i), fmt.Sprintf("kind%ds", i), "Namespaced"))
	})
	if err != nil {
		return err
	}
	return harness.Parallel(policies, func(i int) error {
		kind := "ConfigMap"
		if i >= crds {
			kind = fmt.Sprintf("Kind%d.%s", i%crds, crdGroup)
		}
		return harness.Until(ctx, func() error {
			return b.admin.Apply(ctx, namespaceName(i), fmt.Sprintf(`{apiVersion: winnow.dev/v1, kind: SweepPolicy, metadata: {name: p%d},
  spec: {target: {kinds: [%s]}, when: {olderThan: 30d, expressions: ["object.metadata.labels.team == 'team-%[1]d'"]}}}`, i, kind))
		})
	})
}

// allHaveRun returns nil once each policy is ready and has made its first pass.
func (b *bench) allHaveRun(ctx context.Context, want int) error {
	time.Sleep(time.Second) // listing them all is costly
	data, err := b.env.Client.Discovery().RESTClient().Get().AbsPath("/apis/winnow.dev/v1/sweeppolicies").DoRaw(ctx)
	if err != nil {
		return err
	}
	var list v1.SweepPolicyList
	if err := json.Unmarshal(data, &list); err != nil {
		return err
	}
	running := slices.DeleteFunc(list.Items, func(p v1.SweepPolicy) bool {
		return p.Status.LastRun == nil || !meta.IsStatusConditionTrue(p.Status.Conditions, v1.ConditionReady)
	})
	if len(running) < want {
		return fmt.Errorf("%d policies of %d have run", len(running), want)
	}
	return nil
}
