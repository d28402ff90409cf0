package chaos_test

import (
	"errors"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	v1 "github.com/winnow-dev/winnow/api/v1"
)

func TestControllerRestarts(t *testing.T) {
	r := takeOver(t, shared, noElection)
	w := newWorld(t, shared)
	restarts, random := 3, rand.New(rand.NewPCG(*seed, 1))
	if *runSlow {
		restarts = 12
	}
	for i := range restarts {
		w.churnFor(50 + random.Int64N(100))
		server := r.server()
		if i%2 == 0 {
			server.Kill()
		} else {
			server.Stop()
		}
		w.Eventually(func() error {
			if r.server() == server {
				return errors.New("the controller has not been started again")
			}
			return nil
		})
	}
	w.verify(lossy)
}

func TestLeaderKilled(t *testing.T) {
	leader := takeOver(t, shared, shortLease...)
	w := newWorld(t, shared)
	startReplica(t, shared, shortLease...)
	w.awaitRemovals(marked, aged)
	leader.stop() // kill -9, with no restart
	w.verify(lossy)
}

func TestLeaderPausedPastItsLease(t *testing.T) {
	slow(t)
	leader := takeOver(t, shared, shortLease...)
	w := newWorld(t, shared)
	// This standby only reports, which leaves all that falls due to tempt the old leader.
	standby := startReplica(t, shared, append([]string{"--dry-run"}, shortLease...)...)
	w.awaitRemovals(ruleTiers...)

	paused := leader.server()
	paused.Signal(syscall.SIGSTOP)
	w.awaitReason(v1.ReasonDryRun, policyTiers...)
	deposed, deposedAt := w.now(), time.Now()
	w.churnFor(200)
	paused.Signal(syscall.SIGCONT)
	w.Eventually(func() error {
		select {
		case <-paused.Done():
			return nil
		default:
			return errors.New("the old leader has not exited")
		}
	})
	w.now()
	swept := w.swept(deposed)
	for _, r := range swept {
		// Only a request that had passed its last check before the pause may still land.
		if deadline, _ := r.deadline(); deadline.After(deposedAt.Add(-delay)) {
			t.Errorf("deleted by a leader that had lost its Lease: %s", r.object)
		}
	}
	t.Logf("%d requests of the old leader landed late", len(swept))
	w.awaitReason(v1.ReasonDryRun, policyTiers...)

	standby.stop()
	w.verify(lossy)
}
