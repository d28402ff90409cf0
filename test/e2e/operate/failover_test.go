package operate_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/winnow-dev/winnow/test/harness"
)

const (
	leaseKind = "Lease.coordination.k8s.io"
	leaseKey  = harness.Namespace + "/$NS"
)

// brief timings are for tests that wait for the Lease to expire.
func brief(more ...string) []string {
	return append([]string{"--leader-elect-lease-duration=9s", "--leader-elect-renew-deadline=8s", "--leader-elect-retry-period=500ms"}, more...)
}

// endless timings outlast any test, so what happens under them is not due to expiry.
func endless(more ...string) []string {
	return append([]string{"--leader-elect-lease-duration=1h", "--leader-elect-renew-deadline=30m", "--leader-elect-retry-period=200ms"}, more...)
}

func holder(c *harness.Case) (name string) {
	if lease := c.Get(leaseKind, leaseKey); lease != nil {
		name, _, _ = unstructured.NestedString(lease.Object, "spec", "holderIdentity")
	}
	return name
}

func TestCleanShutdownHandsOver(t *testing.T) {
	c := start(t)
	leader, standby := controller(c, endless()...), controller(c, endless()...)
	awaitMetric(c, leader, 1, "winnow_leader")
	awaitMetric(c, standby, 0, "winnow_leader")
	expire(c, "first")
	if _, series, err := standby.Metric(t.Context(), "winnow_api_requests_total", `verb="watch"`); err != nil || series > 0 {
		t.Errorf("the standby watches, or cannot be scraped: %v", err)
	}

	// A standby that leaves must not free the leader's Lease.
	before, visitor := holder(c), controller(c, endless()...)
	visitor.Stop()
	awaitExit(c, visitor, 0)
	if after := holder(c); after != before {
		t.Errorf("the holder went from %q to %q", before, after)
	}

	leader.Stop()
	awaitExit(c, leader, 0)
	if _, stopping, _ := strings.Cut(leader.Log(), "msg=Deleted"); strings.Contains(stopping, "level=ERROR") {
		t.Errorf("a clean stop logged an error:%s", stopping)
	}
	awaitMetric(c, standby, 1, "winnow_leader")
	expire(c, "second")
}

func TestStandbyFinishesAKilledSweep(t *testing.T) {
	t.Parallel()
	for name, schedule := range map[string]string{"continuous": "", "scheduled": "schedule: '@every 3650d'"} {
		t.Run(name, func(t *testing.T) {
			c := start(t)
			const junk = 100
			addJunk(c, junk)
			leader := controller(c, brief("--max-deletes-per-second=1")...)
			controller(c, brief()...)
			c.Apply(policy(schedule))
			c.Patch(sweepPolicy+".winnow.dev", "p", `{"metadata":{"annotations":{"winnow.dev/run":"now"}}}`)
			awaitJunk(c, junk-2)
			leader.Kill()
			if awaitJunk(c, junk) == 0 {
				t.Fatal("the sweep ended before the leader did")
			}
			awaitJunk(c, 0)
			c.AwaitStatus(sweepPolicy, "p", func(s harness.Status) bool { return s.LastHandledRun == "now" })
		})
	}
}

func TestResumedLeaderWritesNothing(t *testing.T) {
	c := start(t)
	addJunk(c, 100)
	leader := controller(c, brief("--max-deletes-per-second=2")...)
	standby := controller(c, brief("--dry-run")...)
	c.Apply(policy(""))
	awaitJunk(c, 99)

	// Its workers have victims in hand, and their turns come while it is stopped.
	leader.Signal(syscall.SIGSTOP)
	awaitMetric(c, standby, 1, "winnow_leader")
	before := len(c.Names("ConfigMap", "junk"))
	leader.Signal(syscall.SIGCONT)
	awaitExit(c, leader, 1)
	awaitLog(c, leader.Process, "lost the Lease")
	if after := len(c.Names("ConfigMap", "junk")); before == 0 || after != before {
		t.Errorf("%d objects were left at the takeover, and %d are now", before, after)
	}
}

func TestLeaderStopsOnSeeingAnotherHolder(t *testing.T) {
	c := start(t)
	leader := controller(c, endless()...)
	c.Patch(leaseKind, leaseKey, `{"spec":{"holderIdentity":"rival"}}`)
	awaitExit(c, leader, 1)
	if got := holder(c); got != "rival" {
		t.Errorf("the holder is %q", got)
	}
}

func TestDeletedLeaseMakesNoSecondLeader(t *testing.T) {
	c := start(t)
	leader, standby := controller(c, endless()...), controller(c, endless()...)
	before := holder(c)
	leader.Signal(syscall.SIGSTOP) // so that the standby is the first to find it gone
	c.Delete(leaseKind, leaseKey)
	awaitLog(c, standby.Process, "its holder may still be working")
	leader.Signal(syscall.SIGCONT)
	c.Eventually(func() error {
		if got := holder(c); got != before {
			return fmt.Errorf("the holder is %q, want %q", got, before)
		}
		return nil
	})
	if strings.Contains(standby.Log(), "msg=Leading") {
		t.Error("the standby led")
	}
}

func TestSweepCannotStarveTheLease(t *testing.T) {
	c := start(t)
	addJunk(c, 200)
	leader := controller(c, brief("--kube-api-qps=10", "--kube-api-burst=20", "--workers=128")...)
	// The line for the rate limit is now longer than the renew deadline.
	c.Apply(policy(""))
	awaitJunk(c, 80)
	awaitMetric(c, leader, 1, "winnow_leader")
}

func TestDeadConnectionsAreRedialled(t *testing.T) {
	c := start(t)
	relay, kubeconfig := startRelay(c)
	leader := controller(c, "--kubeconfig="+kubeconfig)
	expire(c, "before")
	relay.silence(false)
	expire(c, "after")
	awaitMetric(c, leader, 1, "winnow_leader")
}

func TestLeaderThatIsCutOffExits(t *testing.T) {
	c := start(t)
	relay, kubeconfig := startRelay(c)
	leader := controller(c, brief("--kubeconfig="+kubeconfig)...)
	expire(c, "before")
	relay.silence(true)
	awaitExit(c, leader, 1)
	awaitLog(c, leader.Process, "could not be renewed")
}
