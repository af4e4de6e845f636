//go:build !linux

package gate

import "net"

// hasUnsent cannot tell outside Linux, where the sidecar runs only in the demo and the playground.
func hasUnsent(net.Conn) bool { return false }
