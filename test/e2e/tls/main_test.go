// Package tls_test checks the webhook's certificate: how the controller issues,
// renews and repairs it, and how the webhook serves it. There is one Secret, so
// the tests that change it run one at a time.
package tls_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"

	"github.com/winnow-dev/winnow/test/harness"
)

const (
	secretName = "winnow-tls"
	secretKey  = harness.Namespace + "/" + secretName
	quick      = "--cert-settle-time=2s"
)

var env *harness.Env

func TestMain(m *testing.M) {
	harness.Main(m, &env, harness.Options{ControllerArgs: []string{quick}})
}

func secret(c *harness.Case) *corev1.Secret {
	c.Helper()
	var s *corev1.Secret
	c.Eventually(func() (err error) {
		s, err = env.Client.CoreV1().Secrets(harness.Namespace).Get(c.Context(), secretName, metav1.GetOptions{})
		return err
	})
	return s
}

func configuration(c *harness.Case) *admissionv1.ValidatingWebhookConfiguration {
	c.Helper()
	config, err := env.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(c.Context(), "winnow", metav1.GetOptions{})
	c.Must(err)
	return config
}

func patchConfiguration(c *harness.Case, patch string) {
	c.Helper()
	_, err := env.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().
		Patch(c.Context(), "winnow", types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "cloud"})
	c.Must(err)
}

// awaitRest waits until one CA is trusted everywhere, and the first replica serves the Secret's pair.
func awaitRest(c *harness.Case) (ca, leaf *x509.Certificate) {
	c.Helper()
	c.Eventually(func() error {
		data := secret(c).Data
		cas, err := cert.ParseCertsPEM(data["ca.crt"])
		if err != nil || len(cas) != 1 {
			return fmt.Errorf("the Secret has %d CAs: %w", len(cas), err)
		}
		for _, w := range configuration(c).Webhooks {
			if s := w.ClientConfig.Service; s != nil && s.Name == "winnow-webhook" && !bytes.Equal(w.ClientConfig.CABundle, data["ca.crt"]) {
				return fmt.Errorf("%s has another caBundle", w.Name)
			}
		}
		pair, err := tls.X509KeyPair(data["tls.crt"], data["tls.key"])
		if err != nil {
			return err
		}
		ca, leaf = cas[0], pair.Leaf
		return serves(env.Webhook, ca, leaf)
	})
	return ca, leaf
}

func trusting(ca *x509.Certificate) *tls.Config {
	config := &tls.Config{ServerName: harness.WebhookHost, RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(ca)
	return config
}

func presented(s *harness.Server, config *tls.Config) (*x509.Certificate, error) {
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: harness.Patience}, "tcp", s.Address, config)
	if err != nil {
		return nil, err
	}
	return conn.ConnectionState().PeerCertificates[0], conn.Close()
}

func serves(s *harness.Server, ca, want *x509.Certificate) error {
	got, err := presented(s, trusting(ca))
	if err == nil && !got.Equal(want) {
		err = fmt.Errorf("the webhook serves %x, not %x", got.SerialNumber, want.SerialNumber)
	}
	return err
}

// traffic has the API server call the webhook without a break, until stop. Any failed call fails the test.
func traffic(c *harness.Case) (stop func()) {
	c.Eventually(func() error { return env.ReachWebhook(c.Context()) })
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for range 2 {
		running.Go(func() {
			for pace := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-pace {
				if err := env.ReachWebhook(ctx); err != nil && ctx.Err() == nil {
					c.Errorf("an admission call failed: %v\n%s", err, env.Controller.Tail(10))
					return
				}
			}
		})
	}
	stop = func() { cancel(); running.Wait() }
	c.Cleanup(stop)
	return stop
}

func restartController(c *harness.Case, args ...string) {
	c.Helper()
	env.Controller.Stop()
	var err error
	env.Controller, err = env.StartController(c.Context(), args...)
	c.Must(err)
}
