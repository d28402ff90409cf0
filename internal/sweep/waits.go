package sweep

import (
	"encoding/json"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/rule"
)

// chore is a write that keeps an object's pending mark true.
type chore uint8

const (
	noChore chore = iota
	giveNotice
	withdrawNotice
)

// waits applies when.for to the objects of one kind.
//
// The mark on the object carries a wait across restarts. Its signature shows
// that we wrote it, but not that it was never withdrawn. So marks are believed
// as they stand only until the first full pass; after that, one counts only if
// it is no earlier than this process has itself worked out.
type waits struct {
	rule   *rule.Rule
	signer *signer
	// dryRun waits in memory alone.
	dryRun bool

	mu      sync.Mutex
	byKey   map[string]*wait
	settled bool // a full pass has been made
	epoch   uint32
}

type wait struct {
	uid types.UID
	// floor is the earliest time that a mark may give.
	floor time.Time
	epoch uint32
	// doubted is when a run of unknown verdicts began.
	doubted time.Time
	// noticed is true once this process has written a mark.
	noticed bool
	// entries is when each stale entry of a Prune rule may go. It is not stored,
	// so these waits restart with the process.
	entries map[string]time.Time
}

// endOfWait is whole seconds, as a mark shows it.
func (w *waits) endOfWait(now time.Time) time.Time {
	return now.Add(w.rule.For + time.Second - 1).Truncate(time.Second)
}

// apply puts off a verdict that is due until the wait is over, and says what
// must be done to the mark.
func (w *waits) apply(f Finding, now time.Time) (rule.Verdict, chore) {
	v := f.Verdict
	if w.rule.For == 0 {
		return v, noChore
	}
	key := f.Key()
	w.mu.Lock()
	defer w.mu.Unlock()
	if v.State != rule.Unknown && !v.IsDue(now) {
		delete(w.byKey, key)
		if f.Notice != "" && !w.dryRun && v.Cause != rule.Terminating {
			return v, withdrawNotice
		}
		return v, noChore
	}

	var notBefore time.Time
	signed := false
	if !w.dryRun {
		notBefore, signed = w.signer.verify(f.Notice, w.rule.Source, f.UID)
	}
	current := w.byKey[key]
	if current == nil || current.uid != f.UID {
		switch {
		case signed && !w.settled:
			current = &wait{uid: f.UID, floor: notBefore}
		case v.State == rule.Unknown:
			return v, noChore
		default:
			current = &wait{uid: f.UID, floor: w.endOfWait(now)}
		}
		w.byKey[key] = current
	}
	current.epoch = w.epoch
	if v.State == rule.Unknown {
		if current.doubted.IsZero() {
			current.doubted = now
		}
		return v, noChore
	}
	// A wait outlasts a blip, but long doubt is not the conditions holding.
	if !current.doubted.IsZero() && now.Sub(current.doubted) > w.rule.For/10 {
		current.floor, current.entries = w.endOfWait(now), nil
	}
	current.doubted = time.Time{}

	todo := noChore
	if w.dryRun {
		notBefore = current.floor
	} else if !signed || notBefore.Before(current.floor) {
		notBefore, todo = w.endOfWait(now), giveNotice
	}
	if v.Entries != nil {
		v = w.applyToEntries(current, v, now)
	}
	if v.At.Before(notBefore) {
		v.At = notBefore
	}
	if v.At.After(now) {
		v.Cause = rule.Pending
	} else {
		v.Reason += "; for " + rule.FormatDuration(w.rule.For)
	}
	return v, todo
}

func (w *waits) applyToEntries(current *wait, v rule.Verdict, now time.Time) rule.Verdict {
	ends, entries := map[string]time.Time{}, make([]rule.Entry, 0, len(v.Entries))
	for _, entry := range v.Entries {
		if entry.At.After(now) {
			continue
		}
		id := entry.Key
		if entry.InList {
			// An index changes when the list does.
			value, _ := json.Marshal(entry.Value)
			id = string(value)
		}
		if entry.At = current.entries[id]; entry.At.IsZero() {
			entry.At = w.endOfWait(now)
		}
		if ends[id] = entry.At; len(entries) == 0 || entry.At.Before(v.At) {
			v.At = entry.At
		}
		entries = append(entries, entry)
	}
	current.entries, v.Entries = ends, entries
	return v
}

// noticed records that a mark was written, so that no earlier one counts again.
func (w *waits) noticed(ref kube.Ref, notBefore time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if current := w.byKey[ref.Key()]; current != nil && current.uid == ref.UID {
		if current.noticed = true; notBefore.After(current.floor) {
			current.floor = notBefore
		}
	}
}

func (w *waits) wasNoticed(key string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.byKey[key] != nil && w.byKey[key].noticed
}

func (w *waits) has(key string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.byKey[key] != nil
}

// forget ends an object's wait, and reports whether it had one.
func (w *waits) forget(key string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	had := w.byKey[key] != nil
	delete(w.byKey, key)
	return had
}

// beginPass reports whether marks left by an earlier process are still to be found.
func (w *waits) beginPass() (adopting bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.epoch++
	return w.rule.For > 0 && !w.settled
}

// endPass follows a complete scan, and returns the waiting objects that it did not meet.
func (w *waits) endPass() (missed []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.settled = true
	for key, current := range w.byKey {
		if current.epoch != w.epoch {
			missed = append(missed, key)
		}
	}
	return missed
}

func (w *waits) keys() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	keys := make([]string, 0, len(w.byKey))
	for key := range w.byKey {
		keys = append(keys, key)
	}
	return keys
}
