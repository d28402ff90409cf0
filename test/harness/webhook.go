package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const webhook = "webhook"

// StartWebhook runs one more webhook replica behind the chart's Service, and
// returns once it is ready and the API server's calls are answered. Something
// must have issued its certificate.
func (e *Env) StartWebhook(ctx context.Context, args ...string) (*Server, error) {
	s, err := e.Launch(ctx, webhook, args...)
	if err != nil {
		return nil, err
	}
	return s, e.awaitReached(ctx, s)
}

func (e *Env) awaitReached(ctx context.Context, s *Server) error {
	if err := s.AwaitReady(ctx); err != nil {
		return err
	}
	return s.Await(ctx, func() error { return e.ReachWebhook(ctx) })
}

// ReachWebhook returns nil if the API server reaches a webhook: it has a bad
// policy refused in a dry run.
func (c *ControlPlane) ReachWebhook(ctx context.Context) error {
	const probe = `{"apiVersion":"winnow.dev/v1","kind":"ClusterSweepPolicy","metadata":{"name":"harness-probe"},"spec":{"target":{"kinds":["Pod"]}}}`
	err := c.Client.Discovery().RESTClient().Post().AbsPath("/apis/winnow.dev/v1/clustersweeppolicies").Param("dryRun", metav1.DryRunAll).
		SetHeader("Content-Type", "application/json").Body([]byte(probe)).Do(ctx).Error()
	switch {
	case err == nil:
		return errors.New("the API server does not call the webhook")
	case strings.Contains(err.Error(), `admission webhook "policy.winnow.dev" denied`):
		return nil
	}
	return err
}

// issuesCertificate reports whether a controller with these arguments does.
func issuesCertificate(args []string) bool {
	return !slices.ContainsFunc(args, func(arg string) bool {
		return arg == "--manage-certs=false" || strings.HasPrefix(arg, "--watch-namespaces")
	})
}

// HelmArgs returns what a helm install, upgrade or template needs so that the
// API server dials the Env's webhooks.
func (e *Env) HelmArgs() []string {
	return []string{"--set", fmt.Sprint("webhook.service.port=", e.service.listener.Addr().(*net.TCPAddr).Port)}
}

// RouteService makes the chart's Service lead to the Env's webhooks. Install
// does this, and it lasts until the Service is deleted. An ExternalName works
// on machines that have no loopback address but 127.0.0.1.
func (e *Env) RouteService(ctx context.Context) error {
	_, err := e.Client.CoreV1().Services(Namespace).Patch(ctx, "winnow-webhook", types.MergePatchType,
		[]byte(`{"spec":{"type":"ExternalName","externalName":"127.0.0.1"}}`), metav1.PatchOptions{FieldManager: "harness"})
	return err
}

// service does for the webhook's Service what kube-proxy would: it hands each
// connection to the next replica that is ready, and drops it if none is.
type service struct {
	listener net.Listener

	mu       sync.Mutex
	replicas []*Server
	turn     int
}

func newService() (*service, error) {
	listener, err := net.Listen("tcp", Loopback(0))
	if err != nil {
		return nil, err
	}
	s := &service{listener: listener}
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go s.forward(caller)
		}
	}()
	return s, nil
}

// close leaves open connections to end with their processes.
func (s *service) close() { _ = s.listener.Close() }

func (s *service) add(replica *Server) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replicas = append(s.replicas, replica)
}

// candidates returns the running replicas, each time starting from another.
func (s *service) candidates() []*Server {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replicas = slices.DeleteFunc(s.replicas, func(replica *Server) bool {
		select {
		case <-replica.Done():
			return true
		default:
			return false
		}
	})
	s.turn = (s.turn + 1) % max(len(s.replicas), 1)
	return slices.Concat(s.replicas[s.turn:], s.replicas[:s.turn])
}

func (s *service) forward(caller net.Conn) {
	defer func() { _ = caller.Close() }()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	for _, replica := range s.candidates() {
		if _, err := HTTPGet(ctx, replica.ProbeURL+"/readyz"); err != nil {
			continue
		}
		callee, err := net.Dial("tcp", replica.Address)
		if err != nil {
			continue
		}
		go func() {
			_, _ = io.Copy(callee, caller)
			_ = callee.Close()
		}()
		_, _ = io.Copy(caller, callee)
		return
	}
}
