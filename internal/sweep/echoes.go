package sweep

import (
	"hash/fnv"
	"maps"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winnow-dev/winnow/internal/kube"
)

const (
	// freeEchoes is how often something may come back before it is slowed down.
	freeEchoes   = 3
	maxEchoDelay = time.Minute
	// echoMemory outlasts the longest delay, so that a loop stays slow.
	echoMemory = 2 * maxEchoDelay
)

// echoes notices that another controller keeps undoing a write: recreating an
// object that was removed, or a mark that was. The two would otherwise fight at
// full speed for ever. The zero value is ready.
type echoes struct {
	mu    sync.Mutex
	seen  map[uint64]echo
	aging *time.Timer
}

type echo struct {
	count int32
	last  int64 // Unix seconds
}

func hashOf(text string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(text))
	return h.Sum64()
}

func lineageOf(o *kube.Object) uint64 {
	if owner := metav1.GetControllerOfNoCopy(o); owner != nil && o.GenerateName != "" {
		return hashOf(string(owner.UID))
	}
	return hashOf(o.Key())
}

// delay returns how long the next write should wait, and when the last one was.
func (e *echoes) delay(id uint64) (time.Duration, time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	seen := e.seen[id]
	if seen.count < freeEchoes {
		return 0, time.Time{}
	}
	return min(time.Second<<min(seen.count-freeEchoes, 10), maxEchoDelay), time.Unix(seen.last, 0)
}

// wrote records a write to something that has been there since a given second,
// and returns how often it has come back. What was there before the last write has not.
func (e *echoes) wrote(id uint64, since int64, now time.Time) int {
	if now.Sub(time.Unix(since, 0)) > echoMemory {
		return 0
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.seen == nil {
		e.seen, e.aging = map[uint64]echo{}, time.AfterFunc(echoMemory, e.age)
	}
	seen, known := e.seen[id]
	if known && since >= seen.last {
		seen.count++
	}
	seen.last = now.Unix()
	e.seen[id] = seen
	return int(seen.count)
}

func (e *echoes) age() {
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.seen, func(_ uint64, seen echo) bool { return time.Since(time.Unix(seen.last, 0)) > echoMemory })
	if len(e.seen) == 0 {
		e.seen = nil
	} else {
		e.aging.Reset(echoMemory)
	}
}
