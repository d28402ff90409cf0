package sweep

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/winnow-dev/winnow/api/v1"
	"github.com/winnow-dev/winnow/internal/kube"
)

const maxTidyRetries = 10

// NoticeCheck reports whether a pending mark, put by the policy with the given
// UID, is known to be out of date: the policy is gone or its spec has changed.
// The notice is zero if the mark does not parse.
type NoticeCheck func(policy types.UID, n Notice) (stale bool)

// tidyItem is an object that may carry a stale pending mark.
type tidyItem struct {
	resource *kube.Resource
	key      string
}

// staleNotices returns the patch that removes an object's stale marks. Winnow
// sets no finalizers, so a policy can go while the controller is down; its marks
// are found by the watches that follow expiry marks.
func (e *Engine) staleNotices(o *kube.Object) (removals map[string]*string) {
	for key, value := range o.Annotations {
		uid, ok := strings.CutPrefix(key, v1.MarkPendingPrefix)
		if !ok {
			continue
		}
		if n, _ := ParseNotice(value); n.Format <= noticeFormat && e.noticeIsStale(types.UID(uid), n) {
			if removals == nil {
				removals = map[string]*string{}
			}
			removals[key] = nil
		}
	}
	return removals
}

func (e *Engine) inspect(o *kube.Object) {
	if len(e.staleNotices(o)) > 0 {
		e.tidy.Add(tidyItem{o.Resource, o.Key()})
	}
}

func (e *Engine) runTidy(ctx context.Context) {
	for {
		item, shutdown := e.tidy.Get()
		if shutdown || ctx.Err() != nil {
			return
		}
		err := e.tidyOne(ctx, item)
		if err != nil && e.tidy.NumRequeues(item) < maxTidyRetries {
			e.tidy.AddRateLimited(item)
		} else if e.tidy.Forget(item); err != nil {
			e.Log.Error(err, "Cannot remove a stale pending mark", "object", item.resource.String()+" "+item.key)
		}
		e.tidy.Done(item)
	}
}

func (e *Engine) tidyOne(ctx context.Context, item tidyItem) error {
	if e.Gate.DryRun(e.marks) {
		return nil
	}
	namespace, name := kube.SplitKey(item.key)
	o, err := e.Client.Get(ctx, kube.Query{Resource: item.resource, Namespace: namespace}, name)
	if err != nil || o == nil {
		return err
	}
	if removals := e.staleNotices(o); len(removals) > 0 {
		return annotate(ctx, e.Client, o.Ref(), removals)
	}
	return nil
}
