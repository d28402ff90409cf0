package tls_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/winnow-dev/winnow/test/harness"
)

func TestNoCallFailsAcrossRotations(t *testing.T) {
	c := env.Case(t)
	second, err := env.StartWebhook(t.Context())
	c.Must(err)
	stop := traffic(c)
	restartController(c, quick, "--cert-lifetime=15s", "--ca-lifetime=24s")

	// Open connections outlive their certificate, so look at new handshakes too.
	replicas := []*harness.Server{env.Webhook, second}
	leaves, cas := []sets.Set[string]{{}, {}}, sets.Set[string]{}
	c.Eventually(func() error {
		for i, replica := range replicas {
			before := time.Now()
			leaf, err := presented(replica, &tls.Config{InsecureSkipVerify: true})
			c.Must(err)
			if before.After(leaf.NotAfter) {
				t.Fatalf("replica %d serves a certificate that expired at %s", i, leaf.NotAfter)
			}
			leaves[i].Insert(leaf.SerialNumber.String())
			cas.Insert(string(leaf.AuthorityKeyId))
		}
		if len(cas) < 4 || min(len(leaves[0]), len(leaves[1])) <= len(cas) {
			return fmt.Errorf("so far there were %d CAs and %d certificates", len(cas), len(leaves[0]))
		}
		return nil
	})
	restartController(c, quick)
	c.Eventually(func() error {
		if ca, _ := awaitRest(c); time.Until(ca.NotAfter) < time.Hour {
			return errors.New("the CA is still a short one")
		}
		return nil
	})
	stop()
	second.Stop()
}

func TestDamagedSecretIsRepairedWithNoFailedCall(t *testing.T) {
	c := env.Case(t)
	oldCA, oldLeaf := awaitRest(c)
	traffic(c)

	c.Patch("Secret", secretKey, `{"stringData":{"tls.crt":"damaged","note":"mine"}}`)
	if ca, leaf := awaitRest(c); !ca.Equal(oldCA) || leaf.Equal(oldLeaf) || string(secret(c).Data["note"]) != "mine" {
		t.Error("want a new certificate from the same CA, and other keys left alone")
	}
	c.Delete("Secret", secretKey)
	if ca, _ := awaitRest(c); ca.Equal(oldCA) {
		t.Error("want a new CA")
	}
}

func TestNewerFormatIsLeftAlone(t *testing.T) {
	c := env.Case(t)
	awaitRest(c)
	c.Patch("Secret", secretKey, `{"metadata":{"annotations":{"winnow.dev/certificate-format":"2"}},"stringData":{"tls.crt":"newer"}}`)
	c.Eventually(func() error {
		if !strings.Contains(env.Controller.Log(), "this release reads format 1") {
			return errors.New("the format was not reported")
		}
		return nil
	})
	if got := string(secret(c).Data["tls.crt"]); got != "newer" {
		t.Errorf("tls.crt became %q", got)
	}
	c.Patch("Secret", secretKey, `{"metadata":{"annotations":{"winnow.dev/certificate-format":"1"}}}`)
	awaitRest(c)
}

func TestOnlyOurCABundlesArePatched(t *testing.T) {
	c := env.Case(t)
	const hook = `{"name":%q,"sideEffects":"None","admissionReviewVersions":["v1"],"clientConfig":{"service":{"namespace":%q,"name":%q}}}`
	// As a managed cluster adds its own exclusion, and an upgrade adds a webhook.
	patchConfiguration(c, fmt.Sprintf(`{"webhooks":[
		{"name":"policy.winnow.dev","namespaceSelector":{"matchExpressions":[{"key":"control-plane","operator":"DoesNotExist"}]}},`+hook+","+hook+"]}",
		"added.winnow.dev", harness.Namespace, "winnow-webhook", "other.example.com", harness.Namespace, "other"))
	awaitRest(c)

	config := configuration(c)
	find := func(name string) admissionv1.ValidatingWebhook {
		return config.Webhooks[slices.IndexFunc(config.Webhooks, func(w admissionv1.ValidatingWebhook) bool { return w.Name == name })]
	}
	if len(find("other.example.com").ClientConfig.CABundle) > 0 {
		t.Error("another Service's webhook got our CA")
	}
	if got := find("policy.winnow.dev").NamespaceSelector.MatchExpressions; len(got) != 1 || got[0].Key != "control-plane" {
		t.Errorf("the selector became %v", got)
	}
	for _, entry := range config.ManagedFields {
		if fields := entry.FieldsV1.String(); entry.Manager == "winnow" && strings.Count(fields, "{}") != strings.Count(fields, `"f:caBundle"`) {
			t.Errorf("the controller owns %s", fields)
		}
	}

	// A later round, seen by its repair of the Secret, must not write again.
	before := config.ResourceVersion
	c.Patch("Secret", secretKey, `{"stringData":{"tls.key":"damaged"}}`)
	awaitRest(c)
	if after := configuration(c).ResourceVersion; after != before {
		t.Error("the configuration was written again")
	}
	patchConfiguration(c, `{"webhooks":[{"name":"added.winnow.dev","$patch":"delete"},{"name":"other.example.com","$patch":"delete"}]}`)
}

func TestConfigurationMayComeLater(t *testing.T) {
	c := env.Case(t)
	config := configuration(c)
	c.Delete("ValidatingWebhookConfiguration", "winnow")
	restartController(c, quick)
	c.Patch("Secret", secretKey, `{"stringData":{"tls.key":"damaged"}}`)
	c.Eventually(func() error {
		data := secret(c).Data
		_, err := tls.X509KeyPair(data["tls.crt"], data["tls.key"])
		return err
	})
	if log := env.Controller.Log(); strings.Contains(log, "Cannot maintain") {
		t.Errorf("a missing configuration is no fault:\n%s", log)
	}

	config.ResourceVersion, config.UID, config.ManagedFields = "", "", nil
	for i := range config.Webhooks {
		config.Webhooks[i].ClientConfig.CABundle = nil
	}
	_, err := env.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(t.Context(), config, metav1.CreateOptions{})
	c.Must(err)
	awaitRest(c)
	c.Eventually(func() error { return env.ReachWebhook(t.Context()) })
}

func TestExpiryIsAMetric(t *testing.T) {
	c := env.Case(t)
	ca, leaf := awaitRest(c)
	for _, m := range []struct {
		server      *harness.Server
		certificate string
		want        time.Time
	}{{env.Controller, "ca", ca.NotAfter}, {env.Controller, "issued", leaf.NotAfter}, {env.Webhook, "serving", leaf.NotAfter}} {
		c.Eventually(func() error {
			got, _, err := m.server.Metric(t.Context(), "winnow_certificate_expiry_timestamp_seconds", `certificate="`+m.certificate+`"`)
			if err == nil && int64(got) != m.want.Unix() {
				err = fmt.Errorf("%s expires at %f, want %d", m.certificate, got, m.want.Unix())
			}
			return err
		})
	}
}
