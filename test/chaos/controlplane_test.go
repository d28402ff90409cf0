package chaos_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/winnow-dev/winnow/test/harness"
)

func TestAPIServerRestarts(t *testing.T) {
	slow(t)
	env := private(t)
	takeOver(t, env)
	w := newWorld(t, env)
	for range 2 {
		w.awaitRemovals(ruleTiers...)
		env.APIServer.Kill()
		w.churnFor(100)
		w.Must(env.StartAPIServer(t.Context()))
	}
	w.verify(lossy)
}

func TestEtcdCompaction(t *testing.T) {
	slow(t)
	// The watch cache would go on serving the revisions that etcd has dropped.
	env := private(t, "--watch-cache=false")
	proxy, viaProxy := startProxy(t, env)
	r := takeOver(t, env, viaProxy, "--page-limit=2", "-v=1")
	w := newWorld(t, env)
	w.awaitRemovals(ruleTiers...)

	// stall holds the requests that match until etcd has moved on and been compacted.
	stall := func(match func(*http.Request) bool, then harness.Fault, begin func()) {
		compacted := make(chan struct{})
		fault, hits := only(match, func(out http.ResponseWriter, r *http.Request, server http.Handler) {
			select {
			case <-compacted:
				then(out, r, server)
			case <-r.Context().Done():
			}
		})
		proxy.Inject(fault)
		begin()
		w.awaitHits(hits, 1)
		w.churnFor(60)
		revision, err := w.history.catchUp(t.Context())
		w.Must(err)
		_, err = w.history.etcd.Compact(t.Context(), revision, clientv3.WithCompactPhysical())
		w.Must(err)
		proxy.Inject(nil)
		close(compacted)
	}

	var expiredTokens atomic.Int64
	stall(func(r *http.Request) bool {
		return strings.HasSuffix(r.URL.Path, "/configmaps") && r.URL.Query().Has("continue")
	}, func(out http.ResponseWriter, r *http.Request, server http.Handler) {
		answer := httptest.NewRecorder()
		if server.ServeHTTP(answer, r); answer.Code == http.StatusGone {
			expiredTokens.Add(1)
		}
		out.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
		out.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(out)
	}, func() {})
	w.awaitHits(&expiredTokens, 1)
	w.awaitRemovals(ruleTiers...)

	stall(isWatch, func(out http.ResponseWriter, r *http.Request, server http.Handler) { server.ServeHTTP(out, r) }, proxy.ResetConnections)
	w.Eventually(func() error {
		if !strings.Contains(r.server().Log(), "too old") {
			return errors.New("the controller has met no expired watch")
		}
		return nil
	})
	w.verify(lossy)
}
