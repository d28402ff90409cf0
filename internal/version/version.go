// Package version says which build of Winnow this is.
package version

import (
	"cmp"
	"runtime/debug"
)

// release is set by the linker in release builds.
var release string

// String returns the release, or else the module version that Go recorded.
func String() string {
	var module string
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
	}
	return cmp.Or(release, module, "(devel)")
}
