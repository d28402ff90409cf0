package chaos_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/winnow-dev/winnow/test/harness"
)

// only applies a fault to the requests that match, and counts them.
func only(match func(*http.Request) bool, fault harness.Fault) (harness.Fault, *atomic.Int64) {
	var hits atomic.Int64
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if !match(r) {
			server.ServeHTTP(w, r)
			return
		}
		hits.Add(1)
		fault(w, r, server)
	}, &hits
}

// oneIn matches requests at random.
func oneIn(n int) func(*http.Request) bool {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(*seed, 2))
	return func(*http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		return random.IntN(n) == 0
	}
}

func (w *world) awaitHits(hits *atomic.Int64, want int64) {
	w.Helper()
	w.Eventually(func() error {
		if got := hits.Load(); got < want {
			return fmt.Errorf("the fault has met %d requests of %d", got, want)
		}
		return nil
	})
}

func isWatch(r *http.Request) bool { return r.URL.Query().Get("watch") == "true" }

func TestThrottlingErrorsAndResets(t *testing.T) {
	proxy, viaProxy := startProxy(t, shared)
	r := takeOver(t, shared, viaProxy, noElection)
	w := newWorld(t, shared)
	steps := int64(40)
	if *runSlow {
		steps = 200
	}
	for _, fault := range []harness.Fault{harness.Throttle, harness.InternalError, harness.LoseAnswer} {
		sometimes, hits := only(oneIn(3), fault)
		proxy.Inject(sometimes)
		w.churnFor(steps)
		proxy.ResetConnections()
		w.churnFor(steps)
		w.awaitHits(hits, 20)
	}

	// With one kind failing outright, status can still be written and must say so.
	outage, _ := only(func(r *http.Request) bool { return strings.Contains(r.URL.Path, "/configmaps") }, harness.InternalError)
	proxy.Inject(outage)
	w.awaitTrouble("injected", aged, batch, unused, orphans)
	proxy.Inject(nil)

	w.verify(lossy)
	if r.starts.Load() > 1 {
		t.Error("the controller exited")
	}
}

func TestConnectionHangs(t *testing.T) {
	slow(t)
	for name, args := range map[string][]string{"Leader": nil, "NoElection": {noElection}} {
		t.Run(name, func(t *testing.T) {
			proxy, viaProxy := startProxy(t, shared)
			takeOver(t, shared, append(args, viaProxy)...)
			w := newWorld(t, shared)
			w.awaitRemovals(marked, aged)
			proxy.HangConnections()
			// Requests already past the proxy still land. Then nothing does until HTTP/2 pings find the connection dead.
			w.churnFor(100)
			w.awaitRemovals(marked)
			w.verify(lossy)
		})
	}
}

// A request that hangs on a healthy connection holds up only its own rule, and only until it times out.
func TestRequestsHang(t *testing.T) {
	slow(t)
	proxy, viaProxy := startProxy(t, shared)
	takeOver(t, shared, viaProxy)
	w := newWorld(t, shared)
	before := w.now()
	hang, hits := only(func(r *http.Request) bool {
		return r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/widgets/")
	}, harness.Hang)
	proxy.Inject(hang)
	w.awaitHits(hits, 3)
	w.unaffected(before, aged, batch, unused, orphans)
	proxy.Inject(nil)
	w.verify(lossy)
}
