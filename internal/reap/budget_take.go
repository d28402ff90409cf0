package reap

import "context"

// Take spends up to n removals that do not pass the gate, such as those of keys
// in an outside store, and returns how many it got.
func (b *Budget) Take(ctx context.Context, n int) (int, error) {
	for taken := range n {
		if _, retryAt, err := b.take(ctx); err != nil || !retryAt.IsZero() {
			return taken, err
		}
	}
	return n, nil
}
