// Package mirror keeps an outside store equal to what a SyncPolicy makes of the
// cluster's objects.
//
// A source watches the cluster and reduces each object to a key and its bytes.
// A Session watches the store. Both only note which keys have changed; one
// writer per policy compares the two sides for those keys, and sends the
// differences in batches.
package mirror

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
)

// Limits on what is sent to a store. A batch fits etcd's defaults of 128
// operations and 1.5 MiB in one transaction.
const (
	maxKeyBytes   = 1024
	maxValueBytes = 512 << 10
	maxBatch      = 128
	maxBatchBytes = 1 << 20
)

// Reserved is the path segment under which a store keeps its own records. No
// key or prefix has it.
const Reserved = ".winnow"

// Store is the part of an outside system that one policy writes to.
type Store interface {
	// Open claims that part, and reads it. From then on it calls changed, which
	// does not block, for each key that anyone writes or deletes. It fails with a
	// *ConflictError if the part is not the claimant's to take.
	Open(ctx context.Context, claim Claim, changed func(key string)) (Session, error)
	// Hold keeps what the claimant has stored from lapsing, and writes nothing. It
	// returns nil once there is nothing of the claimant's that could lapse.
	Hold(ctx context.Context, claim Claim) error
}

// Claim says who opens a store.
type Claim struct {
	// Cluster and Policy are the owner. A policy that is deleted and made again
	// is the same owner.
	Cluster types.UID
	Policy  string
	// UID and Generation tell readers which spec the keys came from.
	UID        types.UID
	Generation int64
	// DryRun only checks that the claim could be made.
	DryRun bool
}

// Session is a claimed store, and a live view of its keys. Once it has ended,
// the view is the last one seen.
type Session interface {
	// Keys returns the stored keys, and Len their number.
	Keys() []string
	Len() int
	// Holds reports whether a key is stored, and whether writing value to it
	// would change nothing.
	Holds(key string, value []byte) (stored, same bool)
	// Apply makes the changes if the claim still stands, and returns once the
	// view shows them.
	Apply(ctx context.Context, changes []Change) error
	// Announce tells readers that the keys are being kept current and, once they
	// are Complete, that all have been stored. It is called often, and writes seldom.
	Announce(ctx context.Context, progress Progress) error
	// Marked reports whether readers have been told that for this claim's spec.
	Marked() bool
	// Done closes when the view is no longer live, and Err then says why.
	Done() <-chan struct{}
	Err() error
	// Close ends the session. The claim and the keys stay.
	Close()
}

// Progress is how much of the source a store holds.
type Progress int

const (
	// Behind means that there are changes still to send.
	Behind Progress = iota
	// Partial means that all has been sent, but some object failed and has no stored key.
	Partial
	// Complete means that every object's key is stored.
	Complete
)

// Change writes a key or, with a nil Value, deletes it.
type Change struct {
	Key   string
	Value []byte
}

// ConflictError says whose a store is, and what to do about it.
type ConflictError struct{ Message string }

func (e *ConflictError) Error() string { return e.Message }
