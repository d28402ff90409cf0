package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
)

const (
	// pageBytes is the size that pages aim for. An object can be a thousand
	// times larger than the usual, so a count alone does not bound memory.
	pageBytes = 2 << 20
	// firstPageLimit is small because nothing is yet known about object sizes.
	firstPageLimit = 50
	// slowPage is when a request gives up its slot, so that a kind that hangs
	// does not hold up the others.
	slowPage = time.Second
)

// Query selects objects of one resource.
type Query struct {
	Resource *Resource
	// Namespace is empty for all namespaces.
	Namespace string
	// Labels and Fields are selectors that the API server applies.
	Labels, Fields string
	Detail         Detail
}

// Named narrows the query to one name.
func (q Query) Named(name string) Query {
	term := fields.OneTermEqualSelector("metadata.name", name).String()
	if q.Fields != "" {
		term += "," + q.Fields
	}
	q.Fields = term
	return q
}

func (q Query) String() string {
	if q.Namespace == "" {
		return q.Resource.String()
	}
	return q.Resource.String() + " in " + q.Namespace
}

// List implements Cluster. It reads current state, one page at a time. If the
// snapshot is compacted away midway it carries on from the same key in newer
// state, which still visits every object that existed throughout.
func (c *Client) List(ctx context.Context, q Query, visit func(*Object) error) error {
	_, err := c.list(ctx, q, visit)
	return err
}

// list returns the resourceVersion of its first page, from which a watch misses nothing.
func (c *Client) list(ctx context.Context, q Query, visit func(*Object) error) (version string, err error) {
	limit, token := min(c.pageLimit, firstPageLimit), ""
	for {
		p, err := c.page(ctx, q, limit, token)
		var status apierrors.APIStatus
		if apierrors.IsResourceExpired(err) && errors.As(err, &status) && status.Status().Continue != "" && status.Status().Continue != token {
			token = status.Status().Continue
			continue
		}
		if err != nil {
			return "", listError(q, err)
		}
		if version == "" {
			version = p.ResourceVersion
		}
		for _, item := range p.items {
			obj, err := wrap(q.Resource, item)
			if err != nil {
				return "", listError(q, err)
			}
			if err := visit(obj); err != nil {
				return "", err
			}
		}
		if token = p.Continue; token == "" {
			return version, nil
		}
		if len(p.items) > 0 {
			limit = min(c.pageLimit, max(1, int64(len(p.items))*pageBytes/int64(p.bytes)))
		}
	}
}

func (c *Client) page(ctx context.Context, q Query, limit int64, token string) (*page, error) {
	select {
	case c.pages <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	release := sync.OnceFunc(func() { <-c.pages })
	defer release()
	defer time.AfterFunc(slowPage, release).Stop()

	options := &metav1.ListOptions{LabelSelector: q.Labels, FieldSelector: q.Fields, Limit: limit, Continue: token}
	data, err := Do(ctx, c.Request(http.MethodGet, q.Resource, q.Namespace).
		VersionedParams(options, metav1.ParameterCodec).SetHeader("Accept", c.accept(q, acceptMetadataList)))
	if err != nil {
		return nil, err
	}
	return decodePage(q, data, limit)
}

// Get implements Cluster.
func (c *Client) Get(ctx context.Context, q Query, name string) (*Object, error) {
	if q.Fields == "" {
		data, err := Do(ctx, c.Request(http.MethodGet, q.Resource, q.Namespace).Name(name).SetHeader("Accept", c.accept(q, acceptMetadata)))
		switch {
		case err == nil:
			return decodeObject(q, data)
		case IsGone(err, name):
			return nil, nil
		case !apierrors.IsForbidden(err):
			return nil, fmt.Errorf("reading %s %s: %w", q.Resource, Key(q.Namespace, name), err)
		}
	}
	// Only the server knows what a field selector means, and a list of one
	// name also serves a caller who may list but not get.
	q.Labels = ""
	var found *Object
	err := c.List(ctx, q.Named(name), func(o *Object) error { found = o; return nil })
	return found, err
}

// IsGone reports whether err says that the named object does not exist. A 404
// that names no object means that its kind is not served, which proves nothing.
func IsGone(err error, name string) bool {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) || !errors.As(err, &status) {
		return false
	}
	details := status.Status().Details
	return details != nil && details.Name == name
}

// Do sends a request within RequestTimeout, and returns the body of its answer.
func Do(ctx context.Context, request *rest.Request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}

func listError(q Query, err error) error { return fmt.Errorf("listing %s: %w", q, err) }
