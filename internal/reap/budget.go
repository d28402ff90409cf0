package reap

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/winnow-dev/winnow/internal/rule"
)

// reservationsPerWindow weighs writes to a policy's status against what a
// failover forfeits: a tenth of one window at most.
const reservationsPerWindow = 10

// Window is a rate window as it is kept outside the process.
type Window struct {
	Start time.Time
	// Reserved is how many removals may have been made in it.
	Reserved int
}

// Budget hands out the removals that a rule's rate allows, a fixed window at a
// time. A nil *Budget allows everything.
type Budget struct {
	rate    rule.Rate
	reserve func(context.Context, Window) error

	mu     sync.Mutex
	window Window
	used   int
}

// NewBudget returns nil if rate is. It carries on from a window that an earlier
// process left, and calls reserve, unless that is nil, before it spends more
// than has been recorded.
func NewBudget(rate *rule.Rate, from Window, reserve func(context.Context, Window) error) *Budget {
	if rate == nil {
		return nil
	}
	return &Budget{rate: *rate, reserve: reserve, window: from, used: from.Reserved}
}

// NextOpening returns when a removal is next allowed, or zero if one is now.
func (b *Budget) NextOpening() time.Time {
	if b == nil {
		return time.Time{}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.nextOpening(time.Now())
}

func (b *Budget) nextOpening(now time.Time) time.Time {
	if end := b.window.Start.Add(b.rate.Per); now.Before(end) && b.used >= b.rate.Count {
		return end
	}
	return time.Time{}
}

// Take spends up to n removals that do not pass the gate, such as those of keys
// in an outside store, and returns how many it got.
func (b *Budget) Take(ctx context.Context, n int) (int, error) {
	for taken := range n {
		if _, retryAt, err := b.take(ctx); err != nil || !retryAt.IsZero() {
			return taken, err
		}
	}
	return n, nil
}

// take returns a permit, which is the start of its window, or when to ask again.
func (b *Budget) take(ctx context.Context) (permit, retryAt time.Time, err error) {
	if b == nil {
		return permit, retryAt, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if retryAt = b.nextOpening(now); !retryAt.IsZero() {
		return permit, retryAt, nil
	}
	window, used := b.window, b.used
	if !now.Before(window.Start.Add(b.rate.Per)) {
		window, used = Window{Start: now}, 0
	}
	if used >= window.Reserved {
		window.Reserved = min(used+max(1, b.rate.Count/reservationsPerWindow), b.rate.Count)
		if b.reserve != nil {
			if err := b.reserve(ctx, window); err != nil {
				return permit, retryAt, err
			}
		}
	}
	b.window, b.used = window, used+1
	return window.Start, retryAt, nil
}

// refund returns a permit that removed nothing.
func (b *Budget) refund(permit time.Time) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if permit.Equal(b.window.Start) {
		b.used--
	}
}

// Left returns how many removals are allowed now.
func (b *Budget) Left() int {
	if b == nil {
		return math.MaxInt
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(b.window.Start) >= b.rate.Per {
		return b.rate.Count
	}
	return max(b.rate.Count-b.used, 0)
}
