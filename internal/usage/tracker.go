package usage

import (
	"context"
	"sync"

	"github.com/winnow-dev/winnow/internal/kube"
)

// Tracker keeps tables current by watching, and shares them among its indexes.
type Tracker struct {
	client *kube.Client

	mu      sync.Mutex
	watches map[watchKey]*watch
}

type watchKey struct{ source, namespace string }

type watch struct {
	table   *table
	holders int
	stop    func()
}

// NewTracker returns a tracker with no watches.
func NewTracker(client *kube.Client) *Tracker {
	return &Tracker{client: client, watches: map[watchKey]*watch{}}
}

// Open returns an index that follows the cluster. Its watches start when they
// are first needed; release ends those that no other index holds.
func (t *Tracker) Open(q Question) (index *Index, release func()) {
	held := map[watchKey]bool{} // guarded by t.mu
	index = &Index{question: q, cluster: t.client, open: func(_ context.Context, s *source, query kube.Query) *table {
		t.mu.Lock()
		defer t.mu.Unlock()
		key := watchKey{s.id, query.Namespace}
		w := t.watches[key]
		if w == nil {
			w = t.start(s, query)
			t.watches[key] = w
		}
		if !held[key] {
			held[key] = true
			w.holders++
		}
		return w.table
	}}
	return index, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		for key := range held {
			w := t.watches[key]
			if w.holders--; w.holders == 0 {
				w.stop()
				delete(t.watches, key)
			}
		}
		clear(held)
	}
}

func (t *Tracker) start(s *source, q kube.Query) *watch {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	w := &watch{table: newTable(ctx, s), stop: func() { cancel(); running.Wait() }}
	running.Go(func() { t.client.Follow(ctx, q, w.table) })
	return w
}
