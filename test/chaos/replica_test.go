package chaos_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winnow-dev/winnow/test/harness"
)

const noElection = "--leader-elect=false"

// shortLease makes a failover quick, and still leaves a loaded machine time to renew.
var shortLease = []string{"--leader-elect-lease-duration=6s", "--leader-elect-renew-deadline=5s", "--leader-elect-retry-period=500ms"}

// replica is a controller that is started again whenever it exits, as a kubelet would have it.
type replica struct {
	current atomic.Pointer[harness.Server]
	starts  atomic.Int64
	stop    func()
}

// takeOver starts a replica in place of the Env's own controller.
func takeOver(t *testing.T, env *harness.Env, args ...string) *replica {
	t.Helper()
	env.Controller.Stop()
	// A Lease that an earlier scenario left would only be waited out.
	if err := env.Client.CoordinationV1().Leases(harness.Namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
		t.Fatal(err)
	}
	return startReplica(t, env, args...)
}

func startReplica(t *testing.T, env *harness.Env, args ...string) *replica {
	t.Helper()
	server, err := env.StartController(t.Context(), args...)
	if err != nil {
		t.Fatal(err)
	}
	r := &replica{}
	r.current.Store(server)
	r.starts.Store(1)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-server.Done():
			case <-ctx.Done():
				server.Kill()
			}
			if log := server.Log(); strings.Contains(log, "panic:") || strings.Contains(log, "fatal error:") {
				t.Errorf("the controller crashed:\n%s", server.Tail(60))
			}
			if server = relaunch(ctx, env, args); server == nil {
				return
			}
			r.current.Store(server)
			r.starts.Add(1)
		}
	})
	r.stop = func() { cancel(); running.Wait() }
	t.Cleanup(r.stop)
	return r
}

// relaunch returns nil once ctx has ended. A launch fails while the API server is down.
func relaunch(ctx context.Context, env *harness.Env, args []string) *harness.Server {
	for {
		select {
		case <-time.After(200 * time.Millisecond):
		case <-ctx.Done():
			return nil
		}
		if server, err := env.Launch(ctx, "controller", args...); err == nil {
			return server
		}
	}
}

func (r *replica) server() *harness.Server { return r.current.Load() }

// startProxy returns a proxy, and the flag that sends a controller through it.
func startProxy(t *testing.T, env *harness.Env) (*harness.FaultProxy, string) {
	t.Helper()
	proxy, err := env.StartFaultProxy()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(proxy.Close)
	config, err := env.ServiceAccount(t.Context(), harness.Namespace, "winnow-controller")
	if err != nil {
		t.Fatal(err)
	}
	kubeconfig, err := env.WriteKubeconfig(proxy.Route(config))
	if err != nil {
		t.Fatal(err)
	}
	return proxy, "--kubeconfig=" + kubeconfig
}
