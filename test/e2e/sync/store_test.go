package sync_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/winnow-dev/winnow/internal/mirror"
	"github.com/winnow-dev/winnow/internal/mirror/etcd"
)

// open claims a prefix as a controller would. These tests time their steps more
// closely than policies can.
func (f *fixture) open(policy string) (mirror.Session, error) {
	store := etcd.New(mirror.Etcd{Endpoints: []string{f.store.URL}, Prefix: f.prefix}, nil)
	session, err := store.Open(f.Context(), mirror.Claim{Cluster: "c", Policy: policy}, func(string) {})
	if err == nil {
		f.Cleanup(session.Close)
	}
	return session, err
}

func TestOneOfRacingClaimsWins(t *testing.T) {
	f := start(t)
	for round := range 20 {
		var (
			group sync.WaitGroup
			won   atomic.Int32
		)
		for i, path := range []string{"a/", "a/", "a/b/", "a/b/c/"} {
			group.Go(func() {
				if _, err := f.at(fmt.Sprint(f.prefix, round, "/", path)).open(fmt.Sprint("p", i)); err == nil {
					won.Add(1)
				}
			})
		}
		group.Wait()
		claims, err := f.store.Client.Get(t.Context(), fmt.Sprint(f.prefix, round, "/"), clientv3.WithPrefix())
		f.Must(err)
		if won.Load() != 1 || claims.Count != 1 {
			t.Fatalf("%d claims succeeded, and etcd holds %v", won.Load(), claims.Kvs)
		}
	}
}

func TestFormerLeaderCannotWrite(t *testing.T) {
	f := start(t)
	former, err := f.open("p")
	f.Must(err)
	f.Must(former.Apply(t.Context(), []mirror.Change{{Key: "a", Value: []byte("1")}}))
	// The next leader's claim and the former's write race, many times over.
	for round := range 20 {
		var group sync.WaitGroup
		group.Go(func() {
			for former.Apply(context.Background(), []mirror.Change{{Key: "a", Value: []byte("late")}}) == nil {
			}
		})
		next, err := f.open("p")
		f.Must(err)
		group.Wait()
		if a, owner := f.stored("a"), f.stored(ownerKey); a.ModRevision > owner.ModRevision {
			t.Fatalf("round %d: a key was written at revision %d, after the claim was lost at %d", round, a.ModRevision, owner.ModRevision)
		}
		former = next
	}
}
