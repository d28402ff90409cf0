package admission_test

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winnow-dev/winnow/test/harness"
)

// The tests in this file stop the webhook or count its calls, so none runs in parallel.

func TestWithTheWebhookDown(t *testing.T) {
	c := env.Case(t)
	root := admin(c)
	c.AddNamespace(c.Namespace+"-doomed", nil)
	c.AddNamespace(c.Namespace+"-vital", map[string]string{"winnow.dev/protect": "always"})
	group := addKind(c, "Widget", "widgets")
	c.Apply(policy("p", "target: {kinds: [Pod]}, "+rare) + configMap("vital", always) + configMap("held", "namespace: $NS-doomed, "+always) +
		configMap("a", markedAs("ttl=7d")) + configMap("b", markedAs("ttl=7d", "@expires-at=2099-01-01")) + configMap("c", markedAs("ttl=7d")) +
		configMap("plain", "") + pod("p", markedAs("ttl=7d"), "") + workload("Deployment", "web", markedAs("ttl=7d"), 1) + object(group+"/v1", "Widget", "w", ""))
	tenant := user(c, may("deletecollection", "", "configmaps"))
	env.Webhook.Kill()

	// Only these wait: writes to policies, changes to a mark, and deletes of protected objects.
	root.apply(policy("q", "target: {kinds: [Pod]}, "+rare)).waits()
	root.patch(sweepPolicy, "p", `{"spec":{"interval":"5m"}}`).waits()
	root.patch(sweepPolicy, "p", marks("@run=1")).waits()
	root.patch("ConfigMap", "a", marks("ttl=1d")).waits()
	root.patch("ConfigMap", "b", marks("@expires-at")).waits()
	root.patch("ConfigMap", "plain", marks("@ttl=1d")).waits()
	root.patch("ConfigMap", "vital", marks("protect")).waits()
	root.patch("Pod", "p", marks("@ttl=1d"), "status").waits()
	root.delete("ConfigMap", "vital").waits()
	root.delete("Namespace", "$NS-vital").waits()
	api, _ := tenant.api("ConfigMap", "")
	tenant.outcome("deletecollection", api.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "winnow.dev/protect"})).waits()

	// Whatever stops a removal works.
	root.patch("ConfigMap", "a", marks("keep=true")).allowed()
	root.patch("ConfigMap", "a", marks("@keep=")).allowed()
	root.patch("ConfigMap", "b", marks("ttl", "@expires-at")).allowed()
	root.patch("ConfigMap", "c", marks("ttl=never")).allowed()
	root.patch("ConfigMap", "vital", marks("@keep=true")).allowed()
	root.patch("Namespace", "$NS", marks("keep=true")).allowed()
	root.patch("ConfigMap", "a", marks("keep", "@keep")).waits()
	root.patch(sweepPolicy, "p", `{"spec":{"suspend":true}}`).allowed()
	c.AwaitReason("SweepPolicy", "p", "Suspended")
	root.patch(sweepPolicy, "p", `{"spec":{"suspend":false}}`).waits()
	root.patch(sweepPolicy, "p", `{"metadata":{"labels":{"a":"b"}}}`).allowed()
	root.delete(sweepPolicy, "p").allowed()

	// So does everything else, on marked and protected objects too.
	root.apply(configMap("new", markedAs("ttl=1d", "protect=always")) + configMap("bad", markedAs("ttl=1M")) + configMap("odd", markedAs("protect=yes"))).allowed()
	root.patch("ConfigMap", "vital", `{"data":{"a":"b"},"metadata":{"labels":{"a":"b"}}}`).allowed()
	root.patch("Pod", "p", `{"status":{"message":"fine"}}`, "status").allowed()
	root.patch("Deployment", "web", `{"spec":{"replicas":0}}`, "scale").allowed()
	root.patch("Widget."+group, "w", `{"spec":null,"metadata":{"labels":null,"annotations":{}}}`).allowed()
	root.delete("Pod", "p").allowed()
	root.delete("ConfigMap", "plain").allowed()
	root.delete(crd, "widgets."+group, metav1.DryRunAll).allowed()
	root.apply(configMap("$NS", "namespace: kube-system, "+always)).allowed()
	root.patch("ConfigMap", "kube-system/$NS", marks("ttl=1d")).allowed()
	root.delete("ConfigMap", "kube-system/$NS").allowed()
	root.delete("Namespace", "$NS-doomed").allowed()
	awaitRemoved(c, "Namespace", "$NS-doomed")

	var err error
	env.Webhook, err = env.StartWebhook(t.Context())
	c.Must(err)
	// What slipped in meanwhile stays editable, and fixing it is checked.
	editor := user(c, may("patch", "", "configmaps"))
	editor.patch("ConfigMap", "bad", marks("@renewed-at=2099-01-01T00:00:00Z")).allowed().warns("does not expire")
	editor.patch("ConfigMap", "bad", marks("ttl=1d")).refused("may not delete")
	root.delete("ConfigMap", "odd").refused("winnow.dev/protect=yes")
}

func TestReplicaLeavesWithoutFailingARequest(t *testing.T) {
	c := env.Case(t)
	second, err := env.StartWebhook(t.Context())
	c.Must(err)
	first := env.Webhook
	env.Webhook = second
	go first.Stop()
	c.Must(harness.Parallel(4, func(int) error {
		for {
			if err := env.ReachWebhook(t.Context()); err != nil {
				return err
			}
			select {
			case <-first.Done():
				return nil
			default:
			}
		}
	}))
	if !first.State().Success() {
		t.Errorf("the webhook ended with %s:\n%s", first.State(), first.Tail(10))
	}
}

func TestOnlyMarksReachTheWebhookAndCostNoAPICall(t *testing.T) {
	c := env.Case(t)
	// calls counts on the API server's side, which has them before it answers.
	calls := func() (sum int) {
		text, err := env.Client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
		c.Must(err)
		for _, match := range regexp.MustCompile(`(?m)^apiserver_admission_webhook_request_total\{.*winnow\.dev.*\} (\d+)$`).FindAllSubmatch(text, -1) {
			n, _ := strconv.Atoi(string(match[1]))
			sum += n
		}
		return sum
	}
	requests := func() float64 {
		sum, _, err := env.Webhook.Metric(t.Context(), "winnow_api_requests_total")
		c.Must(err)
		return sum
	}
	c.Apply(configMap("warm", markedAs("ttl=1d")))
	callsBefore, requestsBefore := calls(), requests()
	if requestsBefore == 0 {
		t.Fatal("API requests are not counted")
	}

	const marked = 20
	var manifests strings.Builder
	for i := range marked {
		manifests.WriteString(configMap(fmt.Sprint("marked-", i), markedAs("ttl=1d")) + configMap(fmt.Sprint("plain-", i), "labels: {a: b}"))
	}
	c.Apply(manifests.String())
	c.Patch("ConfigMap", "marked-0", `{"data":{"a":"b"}}`)
	c.Delete("ConfigMap", "marked-0")
	if got := calls() - callsBefore; got != marked {
		t.Errorf("the webhook was called %d times, want %d", got, marked)
	}
	if got := requests() - requestsBefore; got != 0 {
		t.Errorf("the webhook made %v API requests, want none", got)
	}
	c.Eventually(func() error {
		n, _, err := env.Webhook.Metric(t.Context(), "winnow_admission_duration_seconds_count", `path="/validate/expiry"`, `operation="CREATE"`, `result="allowed"`)
		if err == nil && n <= marked {
			err = errors.New("the calls were not all measured")
		}
		return err
	})
}

func TestUpgradeKeepsTheWebhookWorking(t *testing.T) {
	c := env.Case(t)
	c.Must(env.Install(t.Context(), "webhook: {timeoutSeconds: 25}"))
	configuration, err := env.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(t.Context(), "winnow", metav1.GetOptions{})
	c.Must(err)
	for _, hook := range configuration.Webhooks {
		if *hook.TimeoutSeconds != 25 || len(hook.ClientConfig.CABundle) == 0 {
			t.Errorf("%s has a timeout of %d s and a caBundle of %d bytes", hook.Name, *hook.TimeoutSeconds, len(hook.ClientConfig.CABundle))
		}
	}
	c.Must(env.ReachWebhook(t.Context()))
}
