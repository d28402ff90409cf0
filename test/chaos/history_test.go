package chaos_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/test/harness"
)

// history follows every change to one world's objects in etcd.
type history struct {
	etcd     *clientv3.Client
	prefixes map[string]kind
	crdName  string
	stop     func()

	mu sync.Mutex // guards the rest
	cluster
	revision int64
	removals []removal
	claims   []claim
	err      error
}

// claim is one write of a policy's status.
type claim struct {
	policy tier
	status v1.SweepPolicyStatus
	// removals is how many had happened by then.
	removals int
}

func startHistory(ctx context.Context, env *harness.Env, namespace, group string) (*history, error) {
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{env.Etcd.URL}})
	if err != nil {
		return nil, err
	}
	h := &history{etcd: etcd, crdName: "widgets." + group, cluster: cluster{objects: map[objectKey]*object{}}, prefixes: map[string]kind{
		"/registry/configmaps/" + namespace + "/":                   configMapKind,
		"/registry/pods/" + namespace + "/":                         podKind,
		"/registry/" + group + "/widgets/" + namespace + "/":        widgetKind,
		"/registry/winnow.dev/sweeppolicies/" + namespace + "/":     policyKind,
		"/registry/apiextensions.k8s.io/customresourcedefinitions/": crdKind,
	}}
	if h.revision, err = h.latest(ctx); err != nil {
		_ = etcd.Close()
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	// Watching every key shows every revision, and so how far the history has got.
	changes := etcd.Watch(ctx, "", clientv3.WithPrefix(), clientv3.WithRev(h.revision+1))
	var running sync.WaitGroup
	running.Go(func() {
		for response := range changes {
			h.record(response)
		}
	})
	h.stop = func() { cancel(); running.Wait(); _ = etcd.Close() }
	return h, nil
}

func (h *history) latest(ctx context.Context) (int64, error) {
	response, err := h.etcd.Get(ctx, "/")
	if err != nil {
		return 0, err
	}
	return response.Header.Revision, nil
}

// catchUp waits until all that has happened so far is recorded, and returns its revision.
func (h *history) catchUp(ctx context.Context) (int64, error) {
	latest, err := h.latest(ctx)
	if err != nil {
		return 0, err
	}
	return latest, harness.Until(ctx, func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.err == nil && h.revision < latest {
			return fmt.Errorf("the history is at revision %d of %d", h.revision, latest)
		}
		return h.err
	})
}

func (h *history) record(response clientv3.WatchResponse) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := response.Err(); err != nil {
		h.err = err
	}
	for _, event := range response.Events {
		h.revision = event.Kv.ModRevision
		for prefix, kind := range h.prefixes {
			name, ok := strings.CutPrefix(string(event.Kv.Key), prefix)
			switch {
			case !ok || kind == crdKind && name != h.crdName:
			case event.Type == clientv3.EventTypeDelete:
				h.drop(objectKey{kind, name})
			default:
				if err := h.put(objectKey{kind, name}, event.Kv.Value); err != nil {
					h.err = fmt.Errorf("decoding %s: %w", event.Kv.Key, err)
				}
			}
		}
	}
}

func (h *history) put(key objectKey, stored []byte) error {
	o := &object{kind: key.kind, born: time.Now()}
	if err := decodeStored(stored, o); err != nil {
		return err
	}
	if previous := h.objects[key]; previous != nil {
		o.born = previous.born
	}
	h.objects[key] = o
	switch {
	case key.kind == policyKind && o.Status.ObservedGeneration > 0:
		h.claims = append(h.claims, claim{tier(key.name), o.Status, len(h.removals)})
	case key.kind == crdKind && o.DeletionTimestamp == nil:
		h.widgetsGone = time.Time{}
	case key.kind == crdKind && h.widgetsGone.IsZero():
		h.widgetsGone = time.Now()
	}
	return nil
}

func (h *history) drop(key objectKey) {
	o := h.objects[key]
	delete(h.objects, key)
	if o != nil && key.kind != crdKind && key.kind != policyKind {
		purged := key.kind == widgetKind && !h.widgetsGone.IsZero()
		h.removals = append(h.removals, removal{o, time.Now(), h.heldSince(o), purged})
	}
}

// decodeStored reads the API server's storage: protobuf for core kinds, else JSON.
func decodeStored(stored []byte, o *object) error {
	defer func() { o.ManagedFields = nil }()
	if o.kind != configMapKind && o.kind != podKind {
		return json.Unmarshal(stored, o)
	}
	decoded, _, err := scheme.Codecs.UniversalDeserializer().Decode(stored, nil, nil)
	switch decoded := decoded.(type) {
	case *corev1.ConfigMap:
		o.ObjectMeta, o.Data = decoded.ObjectMeta, decoded.Data
	case *corev1.Pod:
		o.ObjectMeta = decoded.ObjectMeta
	}
	return err
}
