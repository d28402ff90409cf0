package etcd

import (
	"testing"
	"time"
)

func TestDeletedOwnerVouchesOnlyBriefly(t *testing.T) {
	deleted := ownerDeleted{revision: 7, at: time.Now()}
	for after, want := range map[time.Duration]int64{0: 7, 30 * time.Second: 7, 31 * time.Second: 0} {
		if got := deleted.vouched(deleted.at.Add(after)); got != want {
			t.Errorf("after %s it vouches for revision %d, want %d", after, got, want)
		}
	}
}
