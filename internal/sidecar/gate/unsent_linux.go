package gate

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// hasUnsent reports whether the kernel holds bytes that were written to the connection, and have not been sent yet.
func hasUnsent(conn net.Conn) bool {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return false
	}
	// These fail only for a closed socket, about which nothing more can be done.
	var unsent int
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { unsent, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQNSD) })
	}
	return unsent > 0
}
