package kyverno

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/winnow-dev/winnow/internal/kube"
)

// image is a container image reference. Parts that were not written are empty.
type image struct{ registry, path, tag, digest string }

var imageShape = sync.OnceValue(func() *regexp.Regexp {
	const word = `[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*`
	return regexp.MustCompile(`^(` + word + `(?:/` + word + `)*)(?::(\w[\w.-]{0,127}))?(?:@([a-z0-9]+:[0-9a-f]{32,}))?$`)
})

func parseImage(text string) (image, error) {
	var i image
	if host, rest, ok := strings.Cut(text, "/"); ok && (strings.ContainsAny(host, ".:") || host == "localhost") {
		i.registry, text = host, rest
	}
	parts := imageShape().FindStringSubmatch(text)
	if parts == nil || strings.ContainsAny(i.registry, " @") {
		return i, errors.New("not an image reference")
	}
	i.path, i.tag, i.digest = parts[1], parts[2], parts[3]
	if i.tag == "" && i.digest == "" {
		i.tag = "latest"
	}
	return i, nil
}

func (i image) repository() string { return cmp.Or(i.registry, "docker.io") + "/" + i.path }

func (i image) reference() string {
	if i.digest != "" {
		return i.repository() + "@" + i.digest
	}
	return i.repository() + ":" + i.tag
}

func podSpecPath(res *kube.Resource) []string {
	switch res.Kind {
	case "Pod":
		return []string{"spec"}
	case "Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job":
		return []string{"spec", "template", "spec"}
	case "CronJob":
		return []string{"spec", "jobTemplate", "spec", "template", "spec"}
	}
	return nil
}

// imagesOf builds the images variable.
func imagesOf(res *kube.Resource, content map[string]any) (map[string]any, error) {
	path, images := podSpecPath(res), map[string]any{}
	if path == nil {
		return nil, nil
	}
	found, _, _ := unstructured.NestedFieldNoCopy(content, path...)
	spec, _ := found.(map[string]any)
	for _, group := range []string{"containers", "initContainers", "ephemeralContainers"} {
		containers, _ := spec[group].([]any)
		byName := map[string]any{}
		for index, item := range containers {
			container, _ := item.(map[string]any)
			name, _ := container["name"].(string)
			text, _ := container["image"].(string)
			i, err := parseImage(text)
			if err != nil {
				return nil, fmt.Errorf("the image of container %s: %w", name, err)
			}
			info := map[string]any{
				"registry": cmp.Or(i.registry, "docker.io"), "path": i.path, "name": i.path[strings.LastIndex(i.path, "/")+1:],
				"reference": i.reference(), "referenceWithTag": i.repository() + ":" + i.tag,
				"jsonPointer": fmt.Sprintf("/%s/%s/%d/image", strings.Join(path, "/"), group, index),
			}
			if i.tag != "" {
				info["tag"] = i.tag
			}
			if i.digest != "" {
				info["digest"] = i.digest
			}
			byName[name], images[group] = info, byName
		}
	}
	return images, nil
}
