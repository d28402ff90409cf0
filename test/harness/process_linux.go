package harness

import "syscall"

// childAttributes has the kernel end a child whose parent panics or is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
