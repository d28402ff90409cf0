package chaos_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

const (
	// slots bounds the churn: each holds at most a ConfigMap, a Pod and a Widget, of one name.
	slots    = 50
	stepGap  = 25 * time.Millisecond
	stepTime = 10 * time.Second
)

var configMapTiers = []tier{marked, aged, batch, unused, orphans}

// churn changes objects at random. Its steps follow from the seed alone, and it
// takes no notice of those that fail.
type churn struct {
	configMaps, pods, widgets dynamic.ResourceInterface
	widgetAPIVersion          string
	random                    *rand.Rand
	// renames counts each slot's names. New ones would show a leak by key.
	renames [slots]int
	steps   atomic.Int64

	mu sync.Mutex
	// deletes has the objects that the churn itself may have deleted: true if it surely did.
	deletes map[types.UID]bool
}

func newChurn(client dynamic.Interface, namespace, group string) *churn {
	api := func(group, resource string) dynamic.ResourceInterface {
		return client.Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}).Namespace(namespace)
	}
	return &churn{
		configMaps: api("", "configmaps"), pods: api("", "pods"), widgets: api(group, "widgets"), widgetAPIVersion: group + "/v1",
		random: rand.New(rand.NewPCG(*seed, 0)), deletes: map[types.UID]bool{},
	}
}

// run fills the slots and then takes steps until stop closes. It never abandons a request.
func (c *churn) run(stop <-chan struct{}) {
	pace := time.NewTicker(stepGap)
	defer pace.Stop()
	for {
		ctx, cancel := context.WithTimeout(context.Background(), stepTime)
		if step := int(c.steps.Add(1)) - 1; step < slots {
			c.create(ctx, step, configMapTiers[step%len(configMapTiers)])
		} else {
			c.step(ctx, c.random.IntN(slots))
		}
		cancel()
		select {
		case <-pace.C:
		case <-stop:
			return
		}
	}
}

func (c *churn) name(slot int) string { return fmt.Sprintf("s%d-%d", slot, c.renames[slot]) }

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func (c *churn) step(ctx context.Context, slot int) {
	name, home := c.name(slot), configMapTiers[slot%len(configMapTiers)]
	switch roll := c.random.IntN(100); {
	case roll < 30:
		c.create(ctx, slot, home)
	case roll < 36: // a replacement under the same name
		c.delete(ctx, c.configMaps, name)
		c.create(ctx, slot, pick(c.random, home, lasting))
	case roll < 46:
		keep := pick(c.random, `"true"`, "null", "null")
		c.patch(ctx, pick(c.random, c.configMaps, c.configMaps, c.widgets), name, `{"metadata":{"labels":{"winnow.dev/keep":%s}}}`, keep)
	case roll < 56:
		to, ttl := pick(c.random, home, home, lasting, pick(c.random, configMapTiers...)), "null"
		if to == marked {
			ttl = fmt.Sprintf("%q", pick(c.random, "0", distantTTL.String()))
		}
		c.patch(ctx, c.configMaps, name, `{"metadata":{"labels":{"tier":%q,"winnow.dev/ttl":%s}}}`, to, ttl)
	case roll < 60:
		for _, api := range []dynamic.ResourceInterface{c.configMaps, c.pods, c.widgets} {
			c.delete(ctx, api, name)
		}
		c.renames[slot]++
	default:
		c.disturb(ctx, name, home)
	}
}

// disturb changes what the verdict on a slot's ConfigMap rests on.
func (c *churn) disturb(ctx context.Context, name string, home tier) {
	hold := c.random.IntN(5) < 2
	switch {
	case home == unused && hold:
		c.post(ctx, c.pods, `{"apiVersion":"v1","kind":"Pod","metadata":{"name":%q},
			"spec":{"containers":[{"name":"c","image":"i","envFrom":[{"configMapRef":{"name":%[1]q}}]}]}}`, name)
	case home == unused:
		c.delete(ctx, c.pods, name)
	case home == orphans && !hold:
		c.delete(ctx, c.widgets, name)
	case home == batch:
		c.patch(ctx, c.configMaps, name, `{"data":{"state":%q}}`, pick(c.random, "running", "done"))
	default:
		c.post(ctx, c.widgets, `{"apiVersion":%q,"kind":"Widget","metadata":{"name":%q,"labels":{"tier":%q}}}`,
			c.widgetAPIVersion, name, pick(c.random, widgets, widgets, lasting))
	}
}

func (c *churn) create(ctx context.Context, slot int, as tier) {
	labels := fmt.Sprintf(`"tier":%q`, as)
	if as == marked {
		labels += fmt.Sprintf(`,"winnow.dev/ttl":%q`, pick(c.random, "1s", "2s", "3s", distantTTL.String()))
	}
	c.post(ctx, c.configMaps, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q,"labels":{%s}},"data":{"state":%q}}`,
		c.name(slot), labels, pick(c.random, "running", "done"))
}

func (c *churn) post(ctx context.Context, api dynamic.ResourceInterface, format string, args ...any) {
	var o unstructured.Unstructured
	if err := o.UnmarshalJSON(fmt.Appendf(nil, format, args...)); err != nil {
		panic(err)
	}
	_, _ = api.Create(ctx, &o, metav1.CreateOptions{})
}

func (c *churn) patch(ctx context.Context, api dynamic.ResourceInterface, name, format string, args ...any) {
	_, _ = api.Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, format, args...), metav1.PatchOptions{})
}

func (c *churn) delete(ctx context.Context, api dynamic.ResourceInterface, name string) {
	o, err := api.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return
	}
	uid := o.GetUID()
	c.mu.Lock()
	c.deletes[uid] = false
	c.mu.Unlock()
	err = api.Delete(ctx, name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &uid}})
	c.mu.Lock()
	defer c.mu.Unlock()
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		delete(c.deletes, uid)
	} else {
		c.deletes[uid] = err == nil
	}
}

// deleted reports whether the churn may have deleted the object, and whether it surely did.
func (c *churn) deleted(uid types.UID) (maybe, surely bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	surely, maybe = c.deletes[uid]
	return maybe, surely
}
