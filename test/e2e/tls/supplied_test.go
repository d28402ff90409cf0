package tls_test

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/winnow-dev/winnow/test/harness"
)

func supply(c *harness.Case, certPEM, keyPEM []byte) {
	c.Helper()
	c.Patch("Secret", secretKey, fmt.Sprintf(`{"stringData":{"tls.crt":%q,"tls.key":%q}}`, certPEM, keyPEM))
}

func block(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

func TestSuppliedSecretIsReloadedAndLaterTakenOver(t *testing.T) {
	c := env.Case(t)
	restartController(c, "--manage-certs=false")
	root := harness.NewCA(nil)
	intermediate := harness.NewCA(root)
	rsaKey, rsaErr := rsa.GenerateKey(rand.Reader, 2048)
	ecKey, ecErr := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	_, edKey, edErr := ed25519.GenerateKey(nil)
	sec1, sec1Err := x509.MarshalECPrivateKey(ecKey)
	c.Must(errors.Join(rsaErr, ecErr, edErr, sec1Err))
	pkcs8 := (*harness.Identity).KeyPEM
	fixed := func(data ...[]byte) func(*harness.Identity) []byte {
		return func(*harness.Identity) []byte { return slices.Concat(data...) }
	}

	var last *harness.Identity
	for _, encoding := range []struct {
		name string
		leaf *harness.Identity
		key  func(*harness.Identity) []byte
	}{
		{"RSA, PKCS #1", intermediate.Issue(rsaKey), fixed(block("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rsaKey)))},
		{"RSA, PKCS #8", intermediate.Issue(rsaKey), pkcs8},
		{"EC, SEC 1", intermediate.Issue(ecKey), fixed(block("EC PRIVATE KEY", sec1))},
		{"EC, after its parameters", intermediate.Issue(ecKey), fixed(block("EC PARAMETERS", []byte{6, 5, 43, 129, 4, 0, 34}), block("EC PRIVATE KEY", sec1))},
		{"Ed25519", intermediate.Issue(edKey), pkcs8},
		{"EC, PKCS #8 with CRLF and a preamble", intermediate.Issue(ecKey), func(i *harness.Identity) []byte {
			return []byte("Bag Attributes\r\n" + strings.ReplaceAll(string(i.KeyPEM()), "\n", "\r\n"))
		}},
	} {
		last = encoding.leaf
		supply(c, append(last.CertPEM(), intermediate.CertPEM()...), encoding.key(last))
		if err := harness.Until(t.Context(), func() error { return serves(env.Webhook, root.Certificate, last.Certificate) }); err != nil {
			t.Fatalf("%s: %v", encoding.name, err)
		}
	}
	for _, w := range configuration(c).Webhooks {
		patchConfiguration(c, fmt.Sprintf(`{"webhooks":[{"name":%q,"clientConfig":{"caBundle":%q}}]}`, w.Name, base64.StdEncoding.EncodeToString(root.CertPEM())))
	}
	traffic(c)

	supply(c, last.CertPEM(), root.KeyPEM())
	c.Eventually(func() error {
		if !strings.Contains(env.Webhook.Log(), "does not match") {
			return errors.New("the bad pair was not reported")
		}
		return nil
	})
	c.Must(serves(env.Webhook, root.Certificate, last.Certificate))
	c.Must(env.Webhook.AwaitReady(t.Context()))

	c.Patch("Secret", secretKey, `{"data":{"ca.crt":null,"ca.key":null}}`)
	restartController(c, quick)
	if ca, _ := awaitRest(c); ca.Equal(root.Certificate) {
		t.Error("the controller did not take over")
	}
}

func TestWebhookIsNotReadyWithoutACertificate(t *testing.T) {
	c := env.Case(t)
	s, err := env.Launch(t.Context(), "webhook", "--tls-secret=absent")
	c.Must(err)
	defer s.Kill()
	c.Eventually(func() error {
		if _, err := harness.HTTPGet(t.Context(), s.ProbeURL+"/readyz"); !strings.Contains(fmt.Sprint(err), "no certificate from Secret winnow-system/absent") {
			return fmt.Errorf("/readyz gave %w", err)
		}
		return nil
	})
	_, err = harness.HTTPGet(t.Context(), s.ProbeURL+"/healthz")
	c.Must(err)
}

func TestHandshakeFlags(t *testing.T) {
	clients := harness.NewCA(nil)
	file := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(file, clients.CertPEM(), 0o600); err != nil {
		t.Fatal(err)
	}
	type client = func(*tls.Config)
	version := func(v uint16) client { return func(c *tls.Config) { c.MinVersion, c.MaxVersion = v, v } }
	suite := func(id uint16) client {
		return func(c *tls.Config) { c.MaxVersion, c.CipherSuites = tls.VersionTLS12, []uint16{id} }
	}
	as := func(ca *harness.Identity) client {
		return func(c *tls.Config) {
			c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return new(ca.Issue(nil).TLS()), nil }
		}
	}
	c := env.Case(t)
	ca, _ := awaitRest(c)
	for _, test := range []struct {
		flag     string
		accepted client
		refused  []client
	}{
		{"-v=0", version(tls.VersionTLS12), []client{version(tls.VersionTLS11)}},
		{"--tls-min-version=VersionTLS13", version(tls.VersionTLS13), []client{version(tls.VersionTLS12)}},
		{
			"--tls-cipher-suites=TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
			suite(tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384), []client{suite(tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256)},
		},
		{"--client-ca-file=" + file, as(clients), []client{version(tls.VersionTLS13), as(harness.NewCA(nil))}},
	} {
		s, err := env.StartServer(t.Context(), "webhook", test.flag)
		c.Must(err)
		// In TLS 1.3 a client learns that it was refused only when it reads.
		call := func(vary client) error {
			config := trusting(ca)
			vary(config)
			response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}).Get("https://" + s.Address)
			if err != nil {
				return err
			}
			return response.Body.Close()
		}
		if err := call(test.accepted); err != nil {
			t.Errorf("%s refused a good client: %v", test.flag, err)
		}
		for i, refused := range test.refused {
			if call(refused) == nil {
				t.Errorf("%s accepted bad client %d", test.flag, i)
			}
		}
		s.Kill()
	}
}
