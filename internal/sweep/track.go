package sweep

import (
	"context"
	"sync"
	"time"

	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/rule"
)

// track is one rule's dealings with one kind: its watches, timers and waits.
type track struct {
	plan
	runner  *Runner
	kind    string
	needs   rule.Needs
	waits   *waits
	started time.Time
	ready   chan struct{} // nudged when the inbox or the earliest timer changes
	close   func()
	// recreated and remarked count the removals and the marks that others undo.
	recreated, remarked echoes

	mu     sync.Mutex // guards the rest; taken after Runner.mu
	timers timers
	inbox  map[string]change
	feeds  []*feed
}

// change is an object's latest watch event. With neither field set, the object must be read.
type change struct {
	object  *kube.Object
	dropped bool
}

func (r *Runner) newTrack(p plan) *track {
	t := &track{
		plan: p, runner: r, kind: p.resource.String(), needs: r.rule.Needs(p.resource), started: time.Now(), ready: make(chan struct{}, 1),
		waits: &waits{
			rule: r.rule, signer: r.engine.signer, dryRun: r.dryRun, byKey: map[string]*wait{},
			// Nothing vouches for the marks of a rule that was halted and judged nothing.
			settled: r.job.State.Halted != "",
		},
	}
	for range p.watches {
		t.feeds = append(t.feeds, &feed{track: t, opening: true})
	}
	return t
}

func (t *track) open(ctx context.Context) {
	t.runner.job.Metrics.Covers(t.kind)
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { t.dispatch(ctx, &running) })
	var unsubscribe []func()
	for i, q := range t.watches {
		unsubscribe = append(unsubscribe, t.runner.engine.hub.Subscribe(q, t.feeds[i]))
	}
	t.close = func() {
		cancel()
		for _, stop := range unsubscribe {
			stop()
		}
		running.Wait()
	}
}

// dispatch judges changed objects, and hands those whose time has come to workers.
func (t *track) dispatch(ctx context.Context, running *sync.WaitGroup) {
	r := t.runner
	sleep := time.NewTimer(maxSleep)
	defer sleep.Stop()
	fire := func(key string) {
		t.cancel(key)
		running.Go(func() {
			defer func() { <-r.slots }()
			r.settle(ctx, t, key)
		})
	}
	for ctx.Err() == nil {
		t.mu.Lock()
		inbox := t.inbox
		t.inbox = nil
		t.mu.Unlock()
		for key, c := range inbox {
			t.changed(ctx, key, c)
		}

		key, at, ok := t.nextTimer()
		// Events must not starve timers, so all that can start do so now.
		for ; ok && !at.After(time.Now()) && r.trySlot(); key, at, ok = t.nextTimer() {
			fire(key)
		}
		var slot chan struct{} // nil, and so never ready, unless a timer is due
		wait := maxSleep
		if ok && at.After(time.Now()) {
			wait = min(wait, time.Until(at))
		} else if ok {
			slot = r.slots
		}
		sleep.Reset(wait)
		select {
		case slot <- struct{}{}:
			fire(key)
		case <-t.ready:
		case <-sleep.C:
		case <-ctx.Done():
		}
	}
}

func (t *track) nextTimer() (string, time.Time, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.timers.next()
}

func (r *Runner) trySlot() bool {
	select {
	case r.slots <- struct{}{}:
		return true
	default:
		return false
	}
}

// changed turns a watch event into a timer, or into none.
func (t *track) changed(ctx context.Context, key string, c change) {
	r := t.runner
	if c.object == nil {
		// An object that only left a field selector still has its mark to lose.
		if !c.dropped || t.waits.has(key) {
			t.schedule(key, time.Now(), (*timers).set)
		} else {
			t.cancel(key)
			r.note(t, key, gone)
		}
		return
	}
	if r.rule.Retain != nil {
		// One object's change can make another due.
		r.passSoon()
		return
	}
	f := r.judge.One(ctx, c.object)
	// A verdict with no time of its own is due when it was judged, so now comes after.
	now := time.Now()
	var todo chore
	f.Verdict, todo = t.waits.apply(f, now)
	switch {
	case todo != noChore || f.Verdict.IsDue(now):
		t.schedule(key, now, (*timers).set)
		return
	case f.Verdict.State == rule.Due:
		t.schedule(key, f.Verdict.At, (*timers).set)
	default:
		t.cancel(key)
	}
	r.observe(ctx, t, f.Candidate)
}

func (t *track) schedule(key string, at time.Time, how func(*timers, string, time.Time)) {
	t.mu.Lock()
	how(&t.timers, key, at)
	first, _, _ := t.timers.next()
	t.mu.Unlock()
	if first == key {
		nudge(t.ready)
	}
}

func (t *track) withTimers(use func(*timers)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	use(&t.timers)
}

func (t *track) cancel(key string) { t.withTimers(func(ts *timers) { ts.remove(key) }) }

func (t *track) queued() (n int) {
	t.withTimers(func(ts *timers) { n = len(ts.heap) })
	return n
}

func (t *track) opening() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range t.feeds {
		if f.opening {
			return true
		}
	}
	return false
}

func (t *track) watchError() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range t.feeds {
		if f.err != nil {
			return f.err
		}
	}
	return nil
}
