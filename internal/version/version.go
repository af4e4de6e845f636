// Package version says which build this is. It knows nothing else of the program.
package version

import "runtime/debug"

// Version is set by the linker's -X flag. Otherwise it is the module version that the go command recorded.
var Version string

func init() {
	if info, ok := debug.ReadBuildInfo(); ok && Version == "" {
		Version = info.Main.Version
	}
}
