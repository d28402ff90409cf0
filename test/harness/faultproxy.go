package harness

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// Fault handles a request in the API server's place. It may pass it on to server.
type Fault func(w http.ResponseWriter, r *http.Request, server http.Handler)

// FaultProxy stands between a client and the API server, on loopback. Like the
// API server it speaks HTTP/2, so one connection carries all of a client's requests.
type FaultProxy struct {
	front *httptest.Server
	fault atomic.Pointer[Fault]

	mu    sync.Mutex
	conns map[*faultConn]struct{}
}

// StartFaultProxy returns a proxy that passes everything on, credentials included.
func (c *ControlPlane) StartFaultProxy() (*FaultProxy, error) {
	target, err := url.Parse(c.Config.Host)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(c.Config))
	if err != nil {
		return nil, err
	}
	quiet := log.New(io.Discard, "", 0)
	server := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport, FlushInterval: -1, ErrorLog: quiet,
	}
	p := &FaultProxy{conns: map[*faultConn]struct{}{}}
	p.Inject(nil)
	p.front = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*p.fault.Load())(w, r, server) }))
	p.front.EnableHTTP2, p.front.Config.ErrorLog = true, quiet
	p.front.Listener = faultListener{p.front.Listener, p}
	p.front.StartTLS()
	return p, nil
}

// Route returns a config that reaches the API server through the proxy.
func (p *FaultProxy) Route(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Host = p.front.URL
	config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.front.Certificate().Raw})
	return config
}

// Inject has the fault handle every request from now on. Nil passes them all on.
func (p *FaultProxy) Inject(fault Fault) {
	if fault == nil {
		fault = func(w http.ResponseWriter, r *http.Request, server http.Handler) { server.ServeHTTP(w, r) }
	}
	p.fault.Store(&fault)
}

// ResetConnections ends every open connection with a TCP reset.
func (p *FaultProxy) ResetConnections() {
	for _, conn := range p.open() {
		if tcp, ok := conn.Conn.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0)
		}
		_ = conn.Close()
	}
}

// HangConnections makes every open connection drop all that is sent either
// way, and stay open. New connections work.
func (p *FaultProxy) HangConnections() {
	for _, conn := range p.open() {
		conn.hung.Store(true)
	}
}

// Close stops the proxy.
func (p *FaultProxy) Close() {
	_ = p.front.Listener.Close()
	p.ResetConnections()
	p.front.Close()
}

func (p *FaultProxy) open() (conns []*faultConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.conns {
		conns = append(conns, conn)
	}
	return conns
}

// Throttle answers 429, as API Priority and Fairness does.
func Throttle(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	w.Header().Set("Retry-After", "1")
	writeFailure(w, http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests)
}

// InternalError answers 500.
func InternalError(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	writeFailure(w, http.StatusInternalServerError, metav1.StatusReasonInternalError)
}

// LoseAnswer has the API server carry out a write, and then resets the stream.
// Any other request is only reset.
func LoseAnswer(_ http.ResponseWriter, r *http.Request, server http.Handler) {
	if r.Method != http.MethodGet {
		server.ServeHTTP(httptest.NewRecorder(), r.WithContext(context.WithoutCancel(r.Context())))
	}
	panic(http.ErrAbortHandler)
}

// Hang never answers.
func Hang(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

func writeFailure(w http.ResponseWriter, code int32, reason metav1.StatusReason) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(code))
	_ = json.NewEncoder(w).Encode(metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: code, Reason: reason, Message: "injected " + string(reason),
	})
}

type faultListener struct {
	net.Listener
	proxy *FaultProxy
}

func (l faultListener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	conn := &faultConn{Conn: accepted, proxy: l.proxy}
	l.proxy.mu.Lock()
	defer l.proxy.mu.Unlock()
	l.proxy.conns[conn] = struct{}{}
	return conn, nil
}

type faultConn struct {
	net.Conn
	proxy *FaultProxy
	hung  atomic.Bool
}

func (c *faultConn) Read(b []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(b); !c.hung.Load() {
			return n, err
		} else if err != nil {
			return 0, err
		}
	}
}

func (c *faultConn) Write(b []byte) (int, error) {
	if c.hung.Load() {
		return len(b), nil
	}
	return c.Conn.Write(b)
}

func (c *faultConn) Close() error {
	c.proxy.mu.Lock()
	delete(c.proxy.conns, c)
	c.proxy.mu.Unlock()
	return c.Conn.Close()
}
