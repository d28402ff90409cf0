package admit

import (
	"context"
	"errors"
)

// syncPolicy adds the findings on a SyncPolicy, given as its JSON decodes.
func (r *review) syncPolicy(context.Context, map[string]any) error {
	return errors.New("this webhook cannot check a SyncPolicy")
}
