package harness

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// WebhookHost is the name that the webhook's certificate must have.
const WebhookHost = "winnow-webhook." + Namespace + ".svc"

// Identity is a certificate, made for a test, and its key.
type Identity struct {
	*x509.Certificate
	Key crypto.Signer
}

// NewCA returns a CA that parent signed, or a root if parent is nil.
func NewCA(parent *Identity) *Identity {
	return certify(&x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, nil, parent)
}

// Issue certifies a key, or a new one if it is nil, as a client and as a server
// of WebhookHost and 127.0.0.1.
func (ca *Identity) Issue(key crypto.Signer) *Identity {
	return certify(&x509.Certificate{DNSNames: []string{WebhookHost}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}, key, ca)
}

func certify(template *x509.Certificate, key crypto.Signer, ca *Identity) *Identity {
	if key == nil {
		key = must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	}
	if ca == nil {
		ca = &Identity{template, key}
	}
	template.Subject = pkix.Name{CommonName: rand.Text()}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	return &Identity{must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, ca.Certificate, key.Public(), ca.Key)))), key}
}

// CertPEM returns the certificate.
func (i *Identity) CertPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.Raw})
}

// KeyPEM returns the key as PKCS #8.
func (i *Identity) KeyPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(i.Key))})
}

// TLS returns the pair for a tls.Config.
func (i *Identity) TLS() tls.Certificate {
	return tls.Certificate{Certificate: [][]byte{i.Raw}, PrivateKey: i.Key}
}

// must is for calls that fail only on input that the harness does not make.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
