package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
)

const (
	// knownMinor is the Kubernetes minor version of the k8s.io/api module in go.mod.
	knownMinor = 37

	discoveryTimeout = 15 * time.Second
)

// discoveryDocument is what /api or /apis last answered.
type discoveryDocument struct {
	etag      string
	resources []*Resource
	failed    []string
}

// Catalog implements Cluster.
func (c *Client) Catalog() *Catalog { return c.catalog.Load() }

// Discover implements Cluster. While nothing changes it costs two empty
// answers, and returns the same *Catalog. A broken group is recorded in the
// catalog and is no error.
func (c *Client) Discover(ctx context.Context) (*Catalog, error) {
	c.discovering.Lock()
	defer c.discovering.Unlock()
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()

	documents := c.documents
	for i, path := range []string{"/api", "/apis"} {
		if err := c.refresh(ctx, path, &documents[i]); err != nil {
			return nil, fmt.Errorf("discovering %s: %w", path, err)
		}
	}
	core, named := documents[0], documents[1]
	if core.etag == "" || core.etag != c.documents[0].etag || named.etag != c.documents[1].etag {
		c.protobuf.Store(c.serverIsKnown(ctx))
		c.catalog.Store(NewCatalog(slices.Concat(core.resources, named.resources), slices.Concat(core.failed, named.failed)...))
		c.documents = documents
	}
	return c.Catalog(), nil
}

// refresh asks conditionally, which client-go's discovery client cannot do
// without a cache on disk.
func (c *Client) refresh(ctx context.Context, path string, doc *discoveryDocument) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.rest.Get().AbsPath(path).URL().String(), nil)
	if err != nil {
		return err
	}
	request.Header.Set("Accept", discovery.AcceptV2)
	if doc.etag != "" {
		request.Header.Set("If-None-Match", doc.etag)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	c.readClock(response)
	if response.StatusCode == http.StatusNotModified {
		return nil
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the API server answered %s", response.Status)
	}
	var list apidiscoveryv2.APIGroupDiscoveryList
	if err := json.NewDecoder(response.Body).Decode(&list); err != nil {
		return err
	}
	if list.Kind != "APIGroupDiscoveryList" || len(list.Items) == 0 {
		return fmt.Errorf("the API server sent a %q with no groups; Winnow needs aggregated discovery", list.Kind)
	}
	*doc = readDiscovery(&list)
	doc.etag = response.Header.Get("ETag")
	return nil
}

func readDiscovery(list *apidiscoveryv2.APIGroupDiscoveryList) discoveryDocument {
	var doc discoveryDocument
	for _, group := range list.Items {
		for _, served := range group.Versions {
			if served.Freshness == apidiscoveryv2.DiscoveryFreshnessStale {
				doc.failed = append(doc.failed, group.Name)
				continue
			}
			for _, r := range served.Resources {
				if r.ResponseKind == nil || r.ResponseKind.Kind == "" {
					continue
				}
				doc.resources = append(doc.resources, &Resource{
					GroupVersionResource: schema.GroupVersionResource{Group: group.Name, Version: served.Version, Resource: r.Resource},
					Kind:                 r.ResponseKind.Kind,
					Namespaced:           r.Scope == apidiscoveryv2.ScopeNamespace,
					Verbs:                r.Verbs,
					ShortNames:           r.ShortNames,
					HasStatus: slices.ContainsFunc(r.Subresources, func(s apidiscoveryv2.APISubresourceDiscovery) bool {
						return s.Subresource == "status"
					}),
				})
			}
		}
	}
	return doc
}

// serverIsKnown reports whether the server is no newer than this build's types.
func (c *Client) serverIsKnown(ctx context.Context) bool {
	data, err := Do(ctx, c.rest.Get().AbsPath("/version"))
	var info version.Info
	if err != nil || json.Unmarshal(data, &info) != nil {
		return false
	}
	v, err := utilversion.ParseGeneric(info.GitVersion)
	return err == nil && v.Major() == 1 && v.Minor() <= knownMinor
}
