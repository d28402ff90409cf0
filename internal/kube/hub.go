package kube

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Subscriber receives the changes of a shared watch. Its methods must not block.
type Subscriber interface {
	Put(*Object)
	Drop(*Object)
	// Synced says that every change from now on will be reported. Earlier ones
	// were not, so the subscriber lists what it needs.
	Synced()
	// Broken says that changes are being missed, until the next Synced.
	Broken(error)
}

// Hub keeps one watch per resource, namespace and detail, however many
// subscribers want it.
type Hub struct {
	client *Client

	mu    sync.Mutex
	feeds map[feedKey]*feed
}

type feedKey struct {
	resource          schema.GroupVersionResource
	namespace, fields string
	detail            Detail
}

// NewHub returns a hub with no watches.
func NewHub(client *Client) *Hub {
	return &Hub{client: client, feeds: map[feedKey]*feed{}}
}

// Subscribe reports changes to s until the returned function is called. The
// query's label selector is left to the subscriber, so that watches can be shared.
func (h *Hub) Subscribe(q Query, s Subscriber) (unsubscribe func()) {
	q.Labels = ""
	key := feedKey{q.Resource.GroupVersionResource, q.Namespace, q.Fields, q.Detail}
	h.mu.Lock()
	defer h.mu.Unlock()
	f := h.feeds[key]
	if f == nil {
		f = h.start(q)
		h.feeds[key] = f
	}
	f.add(s)
	return func() {
		h.mu.Lock()
		last := f.remove(s)
		if last {
			delete(h.feeds, key)
		}
		h.mu.Unlock()
		if last {
			f.stop()
		}
	}
}

func (h *Hub) start(q Query) *feed {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	f := &feed{subscribers: map[Subscriber]struct{}{}, stop: func() { cancel(); running.Wait() }}
	running.Go(func() {
		h.client.follow(ctx, q, f, func() (version string, err error) {
			metadata := Query{Resource: q.Resource, Namespace: q.Namespace, Fields: q.Fields}
			err = h.client.withPage(ctx, metadata, pageRequest{limit: 1}, func(p *page) error { version = p.ResourceVersion; return nil })
			return version, err
		})
	})
	return f
}

// feed is the Sink of one shared watch.
type feed struct {
	stop func()

	mu          sync.Mutex
	subscribers map[Subscriber]struct{}
	synced      bool
	err         error
}

func (f *feed) add(s Subscriber) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.subscribers[s] = struct{}{}
	if f.synced {
		s.Synced()
	} else if f.err != nil {
		s.Broken(f.err)
	}
}

func (f *feed) remove(s Subscriber) (last bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.subscribers, s)
	return len(f.subscribers) == 0
}

func (f *feed) each(tell func(Subscriber)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for s := range f.subscribers {
		tell(s)
	}
}

func (f *feed) setState(err error, tell func(Subscriber)) {
	f.mu.Lock()
	f.synced, f.err = err == nil, err
	f.mu.Unlock()
	f.each(tell)
}

func (f *feed) Listing()         {}
func (f *feed) Put(o *Object)    { f.each(func(s Subscriber) { s.Put(o) }) }
func (f *feed) Drop(o *Object)   { f.each(func(s Subscriber) { s.Drop(o) }) }
func (f *feed) Synced()          { f.setState(nil, Subscriber.Synced) }
func (f *feed) Broken(err error) { f.setState(err, func(s Subscriber) { s.Broken(err) }) }
