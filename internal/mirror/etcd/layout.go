// Package etcd is a mirror.Store on one prefix of an etcd cluster.
//
// Three records lie under the prefix, beside the mirrored keys: the owner, whose
// exact value every write is conditional on; a marker that a full set of keys
// has been stored; and a heartbeat.
package etcd

import (
	"encoding/json"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/winnow-dev/winnow/internal/mirror"
)

const (
	// formatVersion is in each record, and covers the whole layout.
	formatVersion = 1

	recordsDir   = mirror.Reserved + "/"
	ownerKey     = recordsDir + "owner"
	markerKey    = recordsDir + "synced"
	heartbeatKey = recordsDir + "heartbeat"

	heartbeatPeriod = 10 * time.Second
)

type owner struct {
	Version int       `json:"version"`
	Cluster types.UID `json:"cluster"`
	Policy  string    `json:"policy"`
	// Session is new at each claim, which shuts out a former leader. A revision
	// would not do: a wiped etcd uses them again.
	Session string `json:"session,omitempty"`
	// Lease is the lease of the keys, for the next session to carry on.
	Lease int64 `json:"lease,omitempty,string"`
}

// is reports whether the record is the claimant's.
func (o *owner) is(claim mirror.Claim) bool {
	return o.Version == formatVersion && o.Cluster == claim.Cluster && o.Policy == claim.Policy
}

type marker struct {
	Version    int       `json:"version"`
	UID        types.UID `json:"uid"`
	Generation int64     `json:"generation"`
}

type heartbeat struct {
	Version       int       `json:"version"`
	Time          time.Time `json:"time"`
	PeriodSeconds int       `json:"periodSeconds"`
}

func encode[T owner | marker | heartbeat](record T) string {
	data, _ := json.Marshal(record) // these types always encode
	return string(data)
}

// enclosing returns the prefixes whose claim would cover this one.
func enclosing(prefix string) (prefixes []string) {
	for i := range len(prefix) - 1 {
		if prefix[i] == '/' {
			prefixes = append(prefixes, prefix[:i+1])
		}
	}
	return prefixes
}

// claimedBy returns the prefix of which key is the owner record.
func claimedBy(key string) (prefix string, ok bool) {
	prefix, ok = strings.CutSuffix(key, ownerKey)
	return prefix, ok && strings.HasSuffix(prefix, "/")
}
