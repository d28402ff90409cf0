package certs

import (
	"crypto/x509"
	"slices"
	"time"
)

// repairSettleTime replaces a longer settle time while the Secret has no
// serving pair, because until it has one no new replica can start.
const repairSettleTime = 2 * time.Second

// Timing says how long certificates last. Each is renewed when a third of its lifetime is left.
type Timing struct {
	CALifetime, Lifetime time.Duration
	// SettleTime is how long a change is given to reach every API server and webhook replica.
	SettleTime time.Duration
}

// trust is what the API server has been told.
type trust struct {
	// published are the CAs in the webhooks' caBundles.
	published []*x509.Certificate
	// steadyFor is how long the Secret has been unchanged, with every caBundle
	// equal to its CAs. It is 0 if one differs.
	steadyFor time.Duration
}

// step returns the next state and the reason for it, or no reason if there is nothing to do yet.
func (t Timing) step(s state, told trust, host string, now time.Time) (next state, reason string, err error) {
	expired := func(c *x509.Certificate) bool { return now.After(c.NotAfter) }
	held := len(s.trusted)
	s.trusted = slices.DeleteFunc(slices.Clone(s.trusted), expired)

	if s.signer == nil || due(s.signer.Certificate, t.CALifetime, now) {
		reason = "the CA is due for renewal"
		if s.signer == nil {
			reason = "there is no usable CA"
		}
		if s.signer, err = newCA(now, t.CALifetime); err != nil {
			return s, "", err
		}
		// The Secret may have lost CAs whose certificates are still being served.
		s.trust(slices.DeleteFunc(slices.Clone(told.published), expired)...)
		s.trusted = slices.Insert(s.trusted, 0, s.signer.Certificate)
		if len(s.trusted) > 1 {
			return s, reason, nil
		}
		// Nothing is trusted, so there is nothing to overlap with.
		s.serving, err = s.signer.issue(host, now, t.Lifetime)
		return s, reason, err
	}

	settled := told.steadyFor >= t.SettleTime
	switch {
	case !s.serving.serves(host, now, s.trusted...):
		if len(s.trusted) == 1 || told.steadyFor >= min(t.SettleTime, repairSettleTime) {
			reason = "there is no usable certificate"
		}
	case !s.serving.serves(host, now, s.signer.Certificate):
		if settled || told.steadyFor > 0 && s.serving.NotAfter.Sub(now) < t.SettleTime {
			reason = "the new CA is trusted"
		}
	case due(s.serving.Certificate, t.Lifetime, now):
		reason = "the certificate is due for renewal"
	case settled && held > 1:
		s.trusted = []*x509.Certificate{s.signer.Certificate}
		return s, "the old CA is no longer used", nil
	}
	if reason != "" {
		s.serving, err = s.signer.issue(host, now, t.Lifetime)
	}
	return s, reason, err
}

// due also holds for a certificate that is not valid yet, or that was issued
// for a far longer lifetime than is now wanted.
func due(c *x509.Certificate, lifetime time.Duration, now time.Time) bool {
	left := c.NotAfter.Sub(now)
	return left <= lifetime/3 || left/2 > lifetime || now.Before(c.NotBefore)
}
