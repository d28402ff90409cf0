package certs

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// The Secret's keys, besides tls.crt and tls.key.
const (
	caCertKey = "ca.crt"
	caKeyKey  = "ca.key"
)

// backdate lets an API server whose clock is behind accept a new certificate.
const backdate = time.Hour

// pair is a certificate and its key.
type pair struct {
	*x509.Certificate
	key             crypto.Signer
	certPEM, keyPEM []byte
}

// state is what the Secret holds. A part that is missing or damaged is nil.
type state struct {
	// trusted includes the signer.
	trusted []*x509.Certificate
	signer  *pair
	serving *pair
}

func decode(data map[string][]byte) state {
	s := state{trusted: parseCertificates(data[caCertKey]), serving: parsePair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])}
	for _, ca := range s.trusted {
		if s.signer == nil && ca.IsCA {
			s.signer = parsePair(encodeCertificates(ca), data[caKeyKey])
		}
	}
	return s
}

// encode always writes tls.crt and tls.key, which a Secret of type kubernetes.io/tls must have.
func (s state) encode() map[string][]byte {
	data := map[string][]byte{
		caCertKey: encodeCertificates(s.trusted...), caKeyKey: s.signer.keyPEM,
		corev1.TLSCertKey: {}, corev1.TLSPrivateKeyKey: {},
	}
	if s.serving != nil {
		data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey] = s.serving.certPEM, s.serving.keyPEM
	}
	return data
}

// trust adds CAs that are not trusted yet.
func (s *state) trust(cas ...*x509.Certificate) {
	for _, ca := range cas {
		if !slices.ContainsFunc(s.trusted, ca.Equal) {
			s.trusted = append(s.trusted, ca)
		}
	}
}

func parseCertificates(data []byte) []*x509.Certificate {
	certificates, _ := cert.ParseCertsPEM(data) // those before the damage are still good
	return certificates
}

func encodeCertificates(certificates ...*x509.Certificate) (data []byte) {
	for _, c := range certificates {
		data = append(data, pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: c.Raw})...)
	}
	return data
}

func parsePair(certPEM, keyPEM []byte) *pair {
	parsed, err := tls.X509KeyPair(certPEM, keyPEM)
	key, ok := parsed.PrivateKey.(crypto.Signer)
	if err != nil || !ok {
		return nil
	}
	return &pair{Certificate: parsed.Leaf, key: key, certPEM: certPEM, keyPEM: keyPEM}
}

// serves reports whether a client that trusts the CAs would accept the pair for a host.
func (p *pair) serves(host string, now time.Time, cas ...*x509.Certificate) bool {
	if p == nil {
		return false
	}
	options := x509.VerifyOptions{DNSName: host, CurrentTime: now, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	for _, ca := range cas {
		options.Roots.AddCert(ca)
	}
	options.Intermediates.AppendCertsFromPEM(p.certPEM)
	_, err := p.Verify(options)
	return err == nil
}

func newCA(now time.Time, lifetime time.Duration) (*pair, error) {
	return sign(&x509.Certificate{
		Subject:   pkix.Name{CommonName: fmt.Sprint("winnow-ca@", now.Unix())},
		NotBefore: now.Add(-backdate), NotAfter: now.Add(lifetime),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		KeyUsage: x509.KeyUsageCertSign,
	}, nil)
}

// issue returns a serving pair that does not outlive its CA.
func (p *pair) issue(host string, now time.Time, lifetime time.Duration) (*pair, error) {
	return sign(&x509.Certificate{
		Subject:   pkix.Name{CommonName: "winnow-webhook"},
		DNSNames:  []string{host, host + ".cluster.local"},
		NotBefore: now.Add(-backdate), NotAfter: now.Add(min(lifetime, p.NotAfter.Sub(now))),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, p)
}

// sign makes a key and its certificate, which is self-signed if ca is nil.
func sign(template *x509.Certificate, ca *pair) (*pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("making a key: %w", err)
	}
	if ca == nil {
		ca = &pair{Certificate: template, key: key}
	}
	// With no serial number in the template, a random one is chosen.
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Certificate, key.Public(), ca.key)
	if err != nil {
		return nil, fmt.Errorf("signing a certificate: %w", err)
	}
	p := &pair{key: key}
	if p.Certificate, err = x509.ParseCertificate(der); err != nil {
		return nil, err
	}
	p.certPEM = encodeCertificates(p.Certificate)
	p.keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return p, err
}
