package tlsloader

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

func newPair(t *testing.T, notAfter time.Time) (certPEM, keyPEM []byte) {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: notAfter}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}

func newLoader() *Loader { return New(corev1client.New(nil), "ns", "tls", logr.Discard()) }

func TestBadPairIsExplainedAndReplacesNothing(t *testing.T) {
	end := time.Now().Add(time.Hour).Truncate(time.Second)
	cert, key := newPair(t, end)
	oldCert, oldKey := newPair(t, time.Now().Add(-time.Hour))
	for want, bad := range map[string][2][]byte{
		"holds no tls.crt": {},
		"not a key pair":   {[]byte("text"), key},
		"does not match":   {cert, oldKey},
		"expired at":       {oldCert, oldKey},
		"is encrypted":     {cert, pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY"})},
	} {
		l := newLoader()
		l.load(bad[0], bad[1])
		if err := l.Ready(); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "ns/tls") {
			t.Errorf("Ready() = %v, want %q and the Secret's name", err, want)
		}
		l.load(cert, key)
		l.load(bad[0], bad[1])
		if err := l.Ready(); err != nil || !l.NotAfter().Equal(end) {
			t.Errorf("%s: the good pair was lost: %v, %s", want, err, l.NotAfter())
		}
	}
}

func TestUnchangedPairIsNotParsedAgain(t *testing.T) {
	l := newLoader()
	cert, key := newPair(t, time.Now().Add(time.Hour))
	l.load(cert, key)
	first, _ := l.Config().GetCertificate(nil)
	l.load(cert, key)
	if second, _ := l.Config().GetCertificate(nil); first == nil || first != second {
		t.Errorf("got %p, then %p", first, second)
	}
}
