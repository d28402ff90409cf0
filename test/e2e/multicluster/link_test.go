package multicluster_test

import (
	"io"
	"net"
	"sync"

	"github.com/winnow-dev/winnow/internal/kube"
	"github.com/winnow-dev/winnow/test/harness"
)

type linkState int

const (
	open linkState = iota
	// cut closes every connection, as a hub that is down does.
	cut
	// stalled keeps connections open and passes nothing, as a partition does.
	stalled
)

// link is a TCP proxy on loopback between one member and the hub.
type link struct {
	net.Listener
	target  string
	changed kube.Signal

	mu    sync.Mutex
	state linkState
	conns []net.Conn
}

func newLink(target string) (*link, error) {
	listener, err := net.Listen("tcp", harness.Loopback(0))
	if err != nil {
		return nil, err
	}
	l := &link{Listener: listener, target: target}
	go func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			go l.serve(client)
		}
	}()
	return l, nil
}

func (l *link) serve(client net.Conn) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", l.target)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	l.mu.Lock()
	l.conns = append(l.conns, client, server)
	l.mu.Unlock()
	done := make(chan struct{}, 2)
	go func() { _, _ = io.Copy(gated{server, l}, client); done <- struct{}{} }()
	go func() { _, _ = io.Copy(gated{client, l}, server); done <- struct{}{} }()
	<-done
}

func (l *link) set(state linkState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state = state; state == cut {
		for _, conn := range l.conns {
			_ = conn.Close()
		}
		l.conns = nil
	}
	l.changed.Fire()
}

type gated struct {
	to   io.Writer
	link *link
}

func (g gated) Write(data []byte) (int, error) {
	for {
		next := g.link.changed.Next()
		g.link.mu.Lock()
		state := g.link.state
		g.link.mu.Unlock()
		switch state {
		case open:
			return g.to.Write(data)
		case cut:
			return 0, net.ErrClosed
		}
		<-next
	}
}
