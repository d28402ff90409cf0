package certs

import (
	"crypto/x509"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const host = "winnow-webhook.winnow-system.svc"

// world runs the rotation on a made-up clock, through the Secret's encoding.
type world struct {
	*testing.T
	Timing
	now, changed time.Time
	data         map[string][]byte
	published    []*x509.Certificate
	// blocked means that caBundle cannot be written.
	blocked bool
}

func newWorld(t *testing.T, timing Timing) *world {
	w := &world{T: t, Timing: timing, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	w.tick(0)
	return w
}

func (w *world) tick(d time.Duration) (reason string) {
	w.now = w.now.Add(d)
	s, told := decode(w.data), trust{published: w.published}
	if slices.EqualFunc(s.trusted, w.published, (*x509.Certificate).Equal) {
		told.steadyFor = w.now.Sub(w.changed)
	}
	s, reason, err := w.step(s, told, host, w.now)
	if err != nil {
		w.Fatal(err)
	}
	if reason != "" {
		w.data, w.changed = s.encode(), w.now
	}
	if !w.blocked {
		w.published = decode(w.data).trusted
	}
	return reason
}

func (w *world) serving() *pair { return decode(w.data).serving }

// Any API server may have any recent bundle, and any replica any recent pair.
func TestEveryRecentBundleTrustsEveryRecentPair(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			const settle = time.Minute
			lifetime := settle * time.Duration(6+r.IntN(6))
			w := newWorld(t, Timing{SettleTime: settle, Lifetime: lifetime, CALifetime: lifetime + time.Duration(seed)*2*settle})
			lastPair, lastBundle, cas := w.serving(), w.published, map[string]bool{}
			for end := w.now.Add(3 * w.CALifetime); w.now.Before(end); {
				pairs, bundles := []*pair{lastPair}, [][]*x509.Certificate{lastBundle}
				for range 2 { // less than the settle time in all
					w.tick(settle/4 + time.Duration(r.Int64N(int64(settle/4))))
					lastPair, lastBundle = w.serving(), w.published
					pairs, bundles = append(pairs, lastPair), append(bundles, lastBundle)
				}
				for _, p := range pairs {
					for _, bundle := range bundles {
						if !p.serves(host, w.now, bundle...) {
							t.Fatalf("at %s, with %+v, a pair that ends at %s is not trusted", w.now, w.Timing, p.NotAfter)
						}
					}
				}
				if cas[lastBundle[0].SerialNumber.String()] = true; len(lastBundle) > 2 {
					t.Fatalf("%d CAs are trusted", len(lastBundle))
				}
			}
			if len(cas) < 4 {
				t.Errorf("only %d CAs were used in three lifetimes", len(cas))
			}
		})
	}
}

var usual = Timing{CALifetime: 365 * 24 * time.Hour, Lifetime: 90 * 24 * time.Hour, SettleTime: 5 * time.Minute}

func TestThePairWaitsForTheBundle(t *testing.T) {
	w := newWorld(t, Timing{CALifetime: usual.Lifetime, Lifetime: usual.Lifetime, SettleTime: usual.SettleTime})
	first := w.serving()
	w.blocked = true
	for range 80 {
		w.tick(24 * time.Hour)
	}
	if s := decode(w.data); len(s.trusted) != 2 || !s.serving.Equal(first.Certificate) {
		t.Fatalf("with caBundle stuck, there are %d CAs, or the pair was switched", len(s.trusted))
	}
}

func TestDamageIsRepaired(t *testing.T) {
	garbage := []byte("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n")
	for name, damage := range map[string]func(*world){
		"deleted":              func(w *world) { w.data = nil },
		"bad tls.crt":          func(w *world) { w.data["tls.crt"] = garbage },
		"no tls.key":           func(w *world) { delete(w.data, "tls.key") },
		"another's tls.key":    func(w *world) { w.data["tls.key"] = w.data["ca.key"] },
		"bad ca.crt":           func(w *world) { w.data["ca.crt"] = garbage },
		"no ca.key":            func(w *world) { delete(w.data, "ca.key") },
		"pair for another use": func(w *world) { w.data["tls.crt"], w.data["tls.key"] = w.data["ca.crt"], w.data["ca.key"] },
		"another's pair": func(w *world) {
			other := newWorld(w.T, usual)
			w.data["tls.crt"], w.data["tls.key"] = other.data["tls.crt"], other.data["tls.key"]
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, usual)
			served := w.serving()
			damage(w)
			for range 5 {
				w.tick(time.Second)
				if !served.serves(host, w.now, w.published...) {
					t.Fatal("the pair that replicas still serve is no longer trusted")
				}
			}
			if !w.serving().serves(host, w.now, w.published...) {
				t.Fatal("there is no trusted pair after five seconds")
			}
			for range 3 {
				w.tick(usual.SettleTime)
			}
			if s := decode(w.data); len(s.trusted) != 1 || !s.serving.serves(host, w.now, s.signer.Certificate) || w.tick(time.Hour) != "" {
				t.Errorf("the repair did not come to rest; %d CAs are trusted", len(s.trusted))
			}
		})
	}
}

func TestEverythingExpiredIsReplacedAtOnce(t *testing.T) {
	w := newWorld(t, usual)
	w.tick(2 * usual.CALifetime)
	if len(w.published) != 1 || !w.serving().serves(host, w.now, w.published...) {
		t.Errorf("%d CAs are trusted, or the pair is not", len(w.published))
	}
}

func FuzzStep(f *testing.F) {
	now := time.Now()
	s, _, err := usual.step(state{}, trust{}, host, now)
	if err != nil {
		f.Fatal(err)
	}
	d := s.encode()
	f.Add(d["ca.crt"], d["ca.key"], d["tls.crt"], d["tls.key"])
	f.Add(d["tls.crt"], d["tls.key"], d["ca.crt"], d["ca.key"])
	f.Fuzz(func(t *testing.T, caCert, caKey, cert, key []byte) {
		w := &world{T: t, Timing: usual, now: now, data: map[string][]byte{"ca.crt": caCert, "ca.key": caKey, "tls.crt": cert, "tls.key": key}}
		for range 4 {
			w.tick(usual.SettleTime)
		}
		if !w.serving().serves(host, w.now, w.published...) {
			t.Error("there is no trusted pair")
		}
	})
}
