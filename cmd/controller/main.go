// Command controller removes what a cluster no longer needs.
package main

import (
	"os"

	"github.com/winnow-dev/winnow/internal/app"
)

func main() { os.Exit(app.Main("controller", &controller{})) }

// GCPercent is low because the controller mostly waits, holding timers and policies.
func (*controller) GCPercent() int { return 50 }
