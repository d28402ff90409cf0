package operate_test

import (
	"net"
	"strings"
	"sync/atomic"

	"github.com/winnow-dev/winnow/test/harness"
)

// relay stands between a controller and the test's API server, as a load
// balancer does, and can forget connections without closing them.
type relay struct {
	accepted atomic.Int64
	// Connections numbered up to silenced carry nothing more.
	silenced atomic.Int64
}

func (r *relay) silence(futureOnesToo bool) {
	if r.silenced.Store(r.accepted.Load()); futureOnesToo {
		r.silenced.Store(1 << 62)
	}
}

func startRelay(c *harness.Case) (r *relay, kubeconfig string) {
	c.Helper()
	listener, err := net.Listen("tcp", harness.Loopback(0))
	c.Must(err)
	c.Cleanup(func() { _ = listener.Close() })
	r = &relay{}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", strings.TrimPrefix(env.Config.Host, "https://"))
			if err != nil {
				_ = client.Close()
				continue
			}
			number := r.accepted.Add(1)
			go r.carry(number, client, server)
			go r.carry(number, server, client)
		}
	}()

	config, err := env.ServiceAccount(c.Context(), harness.Namespace, "winnow-controller")
	c.Must(err)
	config.Host = "https://" + listener.Addr().String()
	kubeconfig, err = env.WriteKubeconfig(config)
	c.Must(err)
	return r, kubeconfig
}

func (r *relay) carry(number int64, from, to net.Conn) {
	defer func() { _ = from.Close() }()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		live := number > r.silenced.Load()
		if live {
			_, _ = to.Write(buffer[:n]) // the other direction sees a failure
		}
		if err != nil {
			if live {
				_ = to.Close()
			}
			return
		}
	}
}
