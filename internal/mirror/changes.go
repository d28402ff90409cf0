package mirror

import (
	"sync"
	"time"
)

// change is a key that may differ between the cluster and the store.
type change struct {
	since time.Time
	// released is true if an object was seen to let go of the key.
	released bool
}

// changes collects keys for the writer. However often one changes, it is there once.
type changes struct {
	woken chan struct{}

	mu   sync.Mutex
	keys map[string]change
}

func newChanges() *changes {
	return &changes{woken: make(chan struct{}, 1), keys: map[string]change{}}
}

// add notes a key, and wakes the writer.
func (c *changes) add(key string, released bool) {
	c.mu.Lock()
	c.keys[key] = c.keys[key].merge(change{time.Now(), released})
	c.mu.Unlock()
	c.wake()
}

func (c change) merge(later change) change {
	if c.since.IsZero() {
		return later
	}
	return change{c.since, c.released || later.released}
}

func (c *changes) wake() {
	select {
	case c.woken <- struct{}{}:
	default:
	}
}

func (c *changes) take() map[string]change {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.keys) == 0 {
		return nil
	}
	keys := c.keys
	c.keys = map[string]change{}
	return keys
}
