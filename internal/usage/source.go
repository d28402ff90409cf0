package usage

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/winnow-dev/winnow/internal/expr"
	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/internal/rule"
)

// source is one installed kind of referrer, as it bears on one kind of target.
type source struct {
	// id is the same for sources that read the same references.
	id       string
	resource *kube.Resource
	detail   kube.Detail
	// kind is what its references call the target.
	kind kinds
	// global is true if referrers in every namespace matter to a target.
	global bool
	read   func(context.Context, *kube.Object) (*collector, error)
}

func (s *source) query(namespace string) kube.Query {
	if s.global {
		namespace = ""
	}
	return kube.Query{Resource: s.resource, Namespace: namespace, Detail: s.detail}
}

// Question says whose use of objects is asked about.
type Question struct {
	// UsedBy adds referrers to the built-in ones.
	UsedBy []rule.UsedBy
	// Confined is the namespace of a namespaced policy. UsedBy looks only there.
	// Built-in referrers elsewhere still keep an object, but are not named.
	Confined string
	// Narrow reads referrers one namespace at a time. It suits questions about
	// few namespaces.
	Narrow bool
}

// QuestionOf returns the question that a rule with an Unused condition asks.
func QuestionOf(r *rule.Rule) Question {
	return Question{UsedBy: r.Unused.UsedBy, Confined: r.Source.Namespace, Narrow: r.LookupNamespaces(nil)[0] != ""}
}

// sources returns the installed referrers of a kind. With an error, some may be missing.
func (q Question) sources(catalog *kube.Catalog, target *kube.Resource) (sources []*source, err error) {
	kind := kindOf[target.GroupKind()]
	for i := range referrers {
		r := &referrers[i]
		if r.refersTo()&kind == 0 {
			continue
		}
		for _, name := range r.kinds {
			res, findErr := catalog.Find(schema.GroupKind{Group: r.group, Kind: name})
			if findErr == nil {
				sources = append(sources, r.source(res, kind, !target.Namespaced))
			} else if errors.Is(findErr, kube.ErrGroupUnavailable) {
				err = findErr
			}
		}
	}
	for _, by := range q.UsedBy {
		// Unlike a kind in the table, one that a policy names must exist.
		if res, resolveErr := catalog.Resolve(by.Kind); resolveErr != nil {
			err = resolveErr
		} else if res.BeingRemoved() {
			err = fmt.Errorf("kind %s is being uninstalled", res)
		} else {
			sources = append(sources, q.usedBy(res, by.Names, target))
		}
	}
	if kind == 0 && len(q.UsedBy) == 0 {
		err = fmt.Errorf("what refers to a %s is not known", target)
	}
	return sources, err
}

func (r *referrer) paths() map[kinds]list {
	return map[kinds]list{configMap: r.configMaps, secret: r.secrets, claim: r.claims, serviceAccount: r.serviceAccounts}
}

func (r *referrer) refersTo() kinds {
	all := r.uses
	if r.podSpec != "" {
		all |= podUses
	}
	for kind, paths := range r.paths() {
		if len(paths) > 0 {
			all |= kind
		}
	}
	return all
}

func (r *referrer) source(res *kube.Resource, kind kinds, clusterScopedTarget bool) *source {
	s := &source{
		id: res.GroupVersionResource.String(), resource: res, detail: kube.Body, kind: kind,
		global: clusterScopedTarget || !res.Namespaced || r.reaches&kind != 0,
	}
	if r.metadataOnly {
		s.detail = kube.MetadataOnly
	}
	paths := r.paths()
	readsPaths := r.podSpec != "" || len(slices.Concat(r.configMaps, r.secrets, r.claims, r.serviceAccounts)) > 0
	s.read = func(_ context.Context, o *kube.Object) (*collector, error) {
		c := &collector{home: o.Namespace}
		if r.anywhere || !res.Namespaced {
			c.home = anyNamespace
		}
		if r.code != nil {
			if err := r.code(c, o); err != nil {
				return c, err
			}
		}
		if !readsPaths {
			return c, nil
		}
		content, err := o.Content()
		if err != nil {
			return c, err
		}
		for kind, paths := range paths {
			c.atPaths(content, kind, paths)
		}
		if r.podSpec != "" {
			err = c.podSpecsAt(content, r.podSpec)
		}
		return c, err
	}
	return s
}

func (q Question) usedBy(res *kube.Resource, names *expr.Program, target *kube.Resource) *source {
	s := &source{
		id: fmt.Sprint(res.GroupVersionResource, target.Namespaced, names.Source), resource: res, kind: anyKind,
		global: q.Confined == "",
	}
	if names.NeedsBody(expr.Object) {
		s.detail = kube.Body
	}
	s.read = func(ctx context.Context, o *kube.Object) (*collector, error) {
		c := &collector{home: o.Namespace}
		if !res.Namespaced || !target.Namespaced {
			c.home = anyNamespace
		}
		keys, err := names.Strings(ctx, &expr.Vars{Object: o})
		for _, key := range keys {
			if !target.Namespaced {
				_, key = kube.SplitKey(key)
			}
			c.addKey(anyKind, key)
		}
		return c, err
	}
	return s
}

// Lookups returns the lists that answering the question about one kind takes,
// for targets in the given namespaces. A single empty one stands for all.
func (q Question) Lookups(catalog *kube.Catalog, target *kube.Resource, namespaces []string) ([]kube.Query, error) {
	sources, err := q.sources(catalog, target)
	var queries []kube.Query
	for _, s := range sources {
		for _, namespace := range namespaces {
			if query := s.query(namespace); !slices.Contains(queries, query) {
				queries = append(queries, query)
			}
		}
	}
	return queries, err
}
