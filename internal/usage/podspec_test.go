package usage

import (
	"reflect"
	"regexp"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// mayRefer matches the path of any string in a Pod spec that could name another object.
var mayRefer = regexp.MustCompile(`(?i)(secret|configmap|claim|serviceaccount|ref|datasource)[^.]*(\.name)?$`)

// notReferences are the paths that look like references, and name nothing that can be unused.
var notReferences = regexp.MustCompile(`^\.ResourceClaims\.|\.Resources\.Claims\.Name$|\.VolumeClaimTemplate\.ObjectMeta\.|^\.(WorkloadRef|SchedulingGroup)\.|\.(SecretFile|Image\.Reference|EnvFrom\.Prefix)$`)

// A field that Kubernetes adds fails this test until it is collected or listed above.
func TestEveryReferenceInAPodSpecIsCollected(t *testing.T) {
	var spec corev1.PodSpec
	var paths []string
	var fill func(v reflect.Value, path string)
	fill = func(v reflect.Value, path string) {
		switch v.Kind() {
		case reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem(), path)
		case reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			fill(v.Index(0), path)
		case reflect.Struct:
			for field, value := range v.Fields() {
				if field.Anonymous && field.Name != "ObjectMeta" {
					fill(value, path)
				} else if field.IsExported() {
					fill(value, path+"."+field.Name)
				}
			}
		case reflect.String:
			switch {
			case regexp.MustCompile(`DataSource(Ref)?\.Kind$`).MatchString(path):
				v.SetString("PersistentVolumeClaim")
			case mayRefer.MatchString(path) && !notReferences.MatchString(path):
				v.SetString(path)
				paths = append(paths, path)
			}
		}
	}
	fill(reflect.ValueOf(&spec).Elem(), "")

	var c collector
	c.podSpec("", &spec)
	spec.ServiceAccountName = ""
	c.podSpec("", &spec)
	if len(paths) < 30 {
		t.Fatalf("the walk found only %d references", len(paths))
	}
	for _, path := range paths {
		if !slices.ContainsFunc(c.references, func(r reference) bool { return r.name == path }) {
			t.Errorf("PodSpec%s is not collected", path)
		}
	}
}
