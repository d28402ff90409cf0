package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/winnow-dev/winnow/test/harness"
)

// awaitCheck waits until doctor reports a result, with a fix unless it is OK.
func (u user) awaitCheck(check, result, message string) {
	u.Helper()
	u.Eventually(func() error {
		out := u.try("", "doctor", "-o", "json")
		for _, item := range out.report().Items {
			if item.Check == check && item.Result == result && strings.Contains(item.Message, message) && (item.Fix != "") == (result != "OK") {
				if result == "Failed" {
					out.exits(1)
				}
				return nil
			}
		}
		return fmt.Errorf("%s is not %s with %q: %s", check, result, message, out.stdout)
	})
}

// TestDoctor breaks an installation of its own, piece by piece.
func TestDoctor(t *testing.T) {
	t.Parallel()
	own, err := harness.Start(t.Context(), harness.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(own.Stop)
	u := user{own.Case(t)}
	u.Apply(policy(`target: {kinds: [Job]}, when: {olderThan: 9d}`))
	u.AwaitReason(sweepPolicy, "p", "Active")
	u.run("doctor").says("CRDs OK", "Leader OK", "Webhook OK", "Certificate OK", "Rights OK", "Policies OK 1 of 1").hides("Fix:")
	u.same("policies after the probe", u.Names("SweepPolicy.winnow.dev", ""), "p")
	u.run("doctor", u.grant("list", "configmaps")).says("Webhook Skipped", "Certificate Skipped")

	u.Apply(clusterWide(`target: {kinds: [PersistentVolumeClaim]}, when: {olderThan: 9d}`) + `---
{apiVersion: v1, kind: Secret, metadata: {name: s, labels: {winnow.dev/ttl: 1d}}}`)
	u.AwaitReason(clusterPolicy, "$NS", "Forbidden")
	u.refused("doctor").says("may not delete persistentvolumeclaims", "rbac.extraResources", "is not Ready (Forbidden)", "may not delete secrets cluster-wide, which the expiry mark")

	own.Controller.Stop()
	u.awaitCheck("Leader", "Failed", "no controller holds")
	u.refused("run", "p", "--timeout", "1s").says("has not ended after 1s")
	own.Webhook.Kill()
	u.awaitCheck("Webhook", "Failed", "failed calling webhook")
	_, err = own.Kubectl(u.Context(), "", "patch", "validatingwebhookconfiguration", "winnow", "--type=json", "-p", `[{"op":"remove","path":"/webhooks/1/clientConfig/caBundle"}]`)
	u.Must(err)
	u.awaitCheck("Certificate", "Failed", "caBundle")

	_, err = own.Helm(u.Context(), "uninstall", "winnow", "--namespace", harness.Namespace)
	u.Must(err)
	u.awaitCheck("Webhook", "Failed", "was let through")
	// A tenant's Deployment of the same name is not taken for the controller.
	u.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: winnow-controller}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: controller, image: i}]}}}}`)
	u.awaitCheck("Controller", "Failed", "there is no Deployment")
	_, err = own.Kubectl(u.Context(), "", "delete", "crd", "sweeppolicies.winnow.dev", "clustersweeppolicies.winnow.dev")
	u.Must(err)
	u.awaitCheck("CRDs", "Failed", "SweepPolicy")

	// With nothing of Winnow left, the plugin still plans and sweeps.
	u.Apply(configMaps("a"))
	u.run("plan", "-f", u.file(policy(always))).says("configmap/a Due now")
	u.run("sweep", "-y", "-f", u.file(policy(always))).says("1 deleted")
}
