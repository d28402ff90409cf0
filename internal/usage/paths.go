package usage

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// walk visits each value that a dotted path leads to. Lists are stepped
// through, a step may be a glob, and ** stands for any number of steps.
func walk(value any, steps []string, visit func(any)) {
	if list, ok := value.([]any); ok {
		for _, item := range list {
			walk(item, steps, visit)
		}
		return
	}
	if len(steps) == 0 {
		visit(value)
		return
	}
	fields, _ := value.(map[string]any)
	switch step := steps[0]; {
	case step == "**":
		walk(value, steps[1:], visit)
		for _, child := range fields {
			walk(child, steps, visit)
		}
	case strings.ContainsAny(step, "*["):
		for name, child := range fields {
			if ok, _ := path.Match(step, name); ok {
				walk(child, steps[1:], visit)
			}
		}
	case fields[step] != nil:
		walk(fields[step], steps[1:], visit)
	}
}

// atPaths collects what the paths lead to: a name, namespace/name, or a struct
// with a name and perhaps a namespace and a kind.
func (c *collector) atPaths(content map[string]any, kind kinds, paths []string) {
	for _, p := range paths {
		walk(content, strings.Split(p, "."), func(value any) {
			switch value := value.(type) {
			case string:
				c.addKey(kind, value)
			case map[string]any:
				text := func(key string) string { s, _ := value[key].(string); return s }
				if named := text("kind"); named == "" || kindNamed(named) == kind {
					c.addIn(kind, text("namespace"), cmp.Or(text("name"), text("secretName")))
				}
			}
		})
	}
}

func kindNamed(name string) kinds {
	for gk, kind := range kindOf {
		if strings.EqualFold(gk.Kind, name) {
			return kind
		}
	}
	return 0
}

// podSpecsAt collects the references of each Pod spec that the path leads to.
func (c *collector) podSpecsAt(content map[string]any, p string) (err error) {
	walk(content, strings.Split(p, "."), func(value any) {
		var spec corev1.PodSpec
		if fields, ok := value.(map[string]any); !ok {
			err = fmt.Errorf("%s is not a Pod spec", p)
		} else if bad := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &spec); bad != nil {
			err = fmt.Errorf("%s is not a Pod spec: %w", p, bad)
		}
		c.podSpec("", &spec)
	})
	return err
}
