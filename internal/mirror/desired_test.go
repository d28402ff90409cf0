package mirror

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/winnow-dev/winnow/internal/kube"
)

var things = &kube.Resource{Kind: "Thing", Namespaced: true}

// After any history, each key has the value of its oldest selected object, and
// a reader that looks only at the keys it is told of knows that.
func TestDesiredAgreesWithAModel(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var told []string
	d := newDesired(true, func(key string, _ bool) { told = append(told, key) })
	model, selected, seen := map[objectID]entry{}, map[string]bool{}, map[string]string{}
	for step := range 5000 {
		n, namespace := random.IntN(4), fmt.Sprint("ns", random.IntN(3))
		id := objectID{things, fmt.Sprint(namespace, "/", n)}
		switch random.IntN(4) {
		case 0:
			selected[namespace] = !selected[namespace]
			d.setSelected(namespace, selected[namespace])
		case 1:
			delete(model, id)
			d.set(id, nil)
		default:
			model[id] = entry{id: id, created: int64(n), key: fmt.Sprint("k", random.IntN(5)), value: fmt.Append(nil, step)}
			d.set(id, new(model[id]))
		}
		for _, key := range told {
			delete(seen, key)
			if value, wanted := d.get(key); wanted {
				seen[key] = string(value)
			}
		}
		told = nil

		var shown []*entry
		for id, e := range model {
			if selected[id.home()] {
				shown = append(shown, &e)
			}
		}
		slices.SortFunc(shown, compareAge)
		want := map[string]string{}
		for _, e := range slices.Backward(shown) {
			want[e.key] = string(e.value)
		}
		if failed, _ := d.failures(); !reflect.DeepEqual(seen, want) || int(failed) != len(shown)-len(want) {
			t.Fatalf("step %d: %v with %d failed, want %v of %d objects", step, seen, failed, want, len(shown))
		}
	}
}

func TestValuesTogetherAreBounded(t *testing.T) {
	d, value := newDesired(false, func(string, bool) {}), make([]byte, maxValueBytes)
	set := func(i int) {
		id := objectID{things, fmt.Sprint(i)}
		d.set(id, &entry{id: id, key: id.key, value: value})
	}
	const fit = maxTotalBytes / maxValueBytes
	for i := range fit + 1 {
		set(i)
	}
	if got, wanted := d.get(fmt.Sprint(fit)); got != nil || !wanted {
		t.Errorf("the object past the limit has %d bytes, and wanted is %v", len(got), wanted)
	}
	d.set(objectID{things, "0"}, nil)
	set(fit)
	if failed, samples := d.failures(); failed != 0 {
		t.Errorf("with room again: %v", samples)
	}
}

func TestEndpointInTwoSlicesAppearsOnce(t *testing.T) {
	http, other := []port{{name: "http", number: 80}}, []port{{name: "http", number: 81}}
	all := []endpoint{{address: "b", ports: http}, {address: "a", ports: other}, {address: "b", ports: http, ready: true}, {address: "a", ports: http}}
	first := merge(slices.Clone(all))
	slices.Reverse(all)
	if len(first) != 3 || first[2].(map[string]any)["ready"] != true || !reflect.DeepEqual(first, merge(all)) {
		t.Errorf("merged = %v", first)
	}
}
