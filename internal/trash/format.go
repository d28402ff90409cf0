// Package trash saves the manifests of objects before they are removed, and
// reads them back.
//
// Format 1: a batch is a Secret of type winnow.dev/backup, labelled
// winnow.dev/backup-format=1. Its one key, entries.jsonl.gz, is a series of gzip
// members that together hold one JSON Entry per line. Annotations give the
// batch's size and expiry, so that upkeep reads only metadata.
package trash

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/winnow-dev/winnow/internal/kube"
)

const (
	secretType        = "winnow.dev/backup"
	formatLabel       = "winnow.dev/backup-format"
	format            = "1"
	expiresAnnotation = "winnow.dev/backup-expires"
	sizeAnnotation    = "winnow.dev/backup-bytes"
	dataKey           = "entries.jsonl.gz"

	// maxPlainBytes is the most that a batch holds once uncompressed.
	maxPlainBytes = 32 << 20
)

// Entry is one saved object.
type Entry struct {
	SavedAt   time.Time `json:"savedAt"`
	ExpiresAt time.Time `json:"expiresAt"`
	// Policy is the rule's source, as Kind/name or Kind/namespace/name.
	Policy string `json:"policy"`
	Action string `json:"action"`
	Reason string `json:"reason"`

	Group     string    `json:"group,omitempty"`
	Version   string    `json:"version"`
	Resource  string    `json:"resource"`
	Kind      string    `json:"kind"`
	Namespace string    `json:"namespace,omitempty"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	// Manifest is the whole object as the API server sent it, less managedFields.
	Manifest json.RawMessage `json:"manifest"`
}

func secrets() *kube.Resource {
	return &kube.Resource{GroupVersionResource: schema.GroupVersionResource{Version: "v1", Resource: "secrets"}, Kind: "Secret", Namespaced: true}
}

// Read calls visit for each entry saved in a namespace, and stops at its first
// error. A copy is saved before its removal is tried, so an entry's object may
// still exist, and may have several entries. A batch that cannot be read hides
// no other; the errors of all such batches are returned at the end.
func Read(ctx context.Context, cluster kube.Cluster, namespace string, visit func(*Entry) error) error {
	var damaged []error
	err := cluster.List(ctx, kube.Query{Resource: secrets(), Namespace: namespace, Labels: formatLabel, Detail: kube.Body}, func(o *kube.Object) error {
		entries, err := decode(o)
		if err != nil {
			damaged = append(damaged, fmt.Errorf("backup %s: %w", o.Key(), err))
		}
		for _, entry := range entries {
			if err := visit(entry); err != nil {
				return err
			}
		}
		return nil
	})
	return errors.Join(append(damaged, err)...)
}

// decode returns the entries that precede any damage. Its errors quote no data.
func decode(o *kube.Object) (entries []*Entry, err error) {
	if version := o.Labels[formatLabel]; version != format {
		return nil, fmt.Errorf("format %q needs a newer Winnow", version)
	}
	typed, err := o.Typed()
	secret, ok := typed.(*corev1.Secret)
	if err != nil || !ok {
		return nil, errors.New("not a readable Secret")
	}
	plain, err := gzip.NewReader(bytes.NewReader(secret.Data[dataKey]))
	if err != nil {
		return nil, fmt.Errorf("%s is not gzip", dataKey)
	}
	for lines := json.NewDecoder(io.LimitReader(plain, maxPlainBytes)); ; {
		entry := &Entry{}
		if err := lines.Decode(entry); errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			return entries, fmt.Errorf("damaged, or over %d MiB, after %d entries", maxPlainBytes>>20, len(entries))
		}
		entries = append(entries, entry)
	}
}
