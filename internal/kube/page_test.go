package kube

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
)

var wholeSecrets = Query{Resource: &Resource{GroupVersionResource: corev1.SchemeGroupVersion.WithResource("secrets"), Kind: "Secret"}, Detail: Body}

func randomSecrets(random *rand.Rand) *corev1.SecretList {
	list := &corev1.SecretList{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"},
		ListMeta: metav1.ListMeta{ResourceVersion: fmt.Sprint(random.Int()), Continue: strings.Repeat("t", random.IntN(3))},
	}
	for i := range random.IntN(5) {
		list.Items = append(list.Items, corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("s", i), Labels: map[string]string{"a": strings.Repeat("é", random.IntN(200))}},
			Data:       map[string][]byte{"k": bytes.Repeat([]byte{byte(random.Int())}, 1+random.IntN(300))},
		})
	}
	return list
}

// encodings returns a list as the API server sends it, in protobuf and in JSON.
func encodings(t testing.TB, list runtime.Object) [][]byte {
	asProtobuf, err := runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), list)
	if err != nil {
		t.Fatal(err)
	}
	asJSON, err := json.Marshal(list)
	if err != nil {
		t.Fatal(err)
	}
	return [][]byte{asProtobuf, asJSON}
}

func TestPagesReadBackAsTheyWereEncoded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		list := randomSecrets(random)
		for _, data := range encodings(t, list) {
			p, err := splitPage(wholeSecrets, data)
			if err != nil || p.ListMeta != list.ListMeta || len(p.items) != len(list.Items) {
				t.Fatalf("%q gave %+v, %v", data, p, err)
			}
			for i, item := range p.items {
				o, err := p.object(wholeSecrets, item)
				if err != nil {
					t.Fatal(err)
				}
				clear(item) // the object must not depend on it
				var got corev1.Secret
				content, err := o.Content()
				if err == nil {
					err = runtime.DefaultUnstructuredConverter.FromUnstructured(content, &got)
				}
				if got.TypeMeta = (metav1.TypeMeta{}); err != nil || !reflect.DeepEqual(got, list.Items[i]) {
					t.Fatalf("got %v, %v; want %v", got, err, list.Items[i])
				}
			}
		}
	}
}

// A list that passed for a shorter one would make objects look unused or orphaned.
func TestAPageThatIsCutShortLosesNothingSilently(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 10 {
		list := randomSecrets(random)
		for _, data := range encodings(t, list) {
			for end := range data {
				if p, err := splitPage(wholeSecrets, data[:end]); err == nil && (p.ListMeta != list.ListMeta || len(p.items) != len(list.Items)) {
					t.Fatalf("%d bytes of %d gave %d items of %d", end, len(data), len(p.items), len(list.Items))
				}
			}
		}
	}
}

func TestOnlyAListPassesForAnEmptyOne(t *testing.T) {
	for answer, isList := range map[string]bool{
		`{"kind":"SecretList","items":null}`: true, `{"kind":"Flock","items":[]}`: true,
		`{}`: false, `null`: false, `{"kind":"Status","status":"Success"}`: false, `[]`: false, `<html>`: false,
	} {
		if _, err := splitPage(wholeSecrets, []byte(answer)); (err == nil) != isList {
			t.Errorf("%s gave %v", answer, err)
		}
	}
}

func TestEveryBuiltInListHasTheSameFieldNumbers(t *testing.T) {
	checked := 0
	for kind, list := range scheme.Scheme.AllKnownTypes() {
		items, ok := list.FieldByName("Items")
		if !ok {
			continue
		}
		checked++
		metadata, _ := list.FieldByName("ListMeta")
		if !strings.HasPrefix(metadata.Tag.Get("protobuf"), "bytes,1,") || !strings.HasPrefix(items.Tag.Get("protobuf"), "bytes,2,") {
			t.Errorf("%s has %s and %s", kind, metadata.Tag, items.Tag)
		}
	}
	if checked == 0 {
		t.Error("the scheme has no lists")
	}
}

func FuzzPage(f *testing.F) {
	for _, data := range encodings(f, randomSecrets(rand.New(rand.NewPCG(1, 1)))) {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := splitPage(wholeSecrets, data)
		if err != nil {
			return
		}
		for _, item := range p.items {
			if o, err := p.object(wholeSecrets, item); (o == nil) == (err == nil) {
				t.Errorf("%q gave %v and %v", item, o, err)
			}
		}
	})
}
