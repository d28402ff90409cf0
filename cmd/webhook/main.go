// Command webhook checks policies and marks, and refuses to let protected objects be deleted.
package main

import (
	"os"

	"github.com/winnow-dev/winnow/internal/app"
)

func main() { os.Exit(app.Main("webhook", &webhook{})) }

// GCPercent is high because the webhook holds next to nothing, and each collection delays requests.
func (*webhook) GCPercent() int { return 200 }
