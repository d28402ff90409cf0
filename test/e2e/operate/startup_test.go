package operate_test

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/winnow-dev/winnow/test/harness"
)

func TestCommandLine(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		command, want string
		code          int
	}{
		{"controller --version", "winnow controller ", 0},
		{"webhook --version", "winnow webhook ", 0},
		{"controller --help", "--leader-elect-retry-period", 0},
		{"controller --workers=0", `--workers takes a number of 1 or more, not "0"`, 2},
		{"controller --cert-lifetime=10m", "--cert-lifetime takes at least six times --cert-settle-time", 2},
		{"controller --ca-lifetime=24h", "--ca-lifetime takes at least --cert-lifetime", 2},
		{"webhook --leader-elect", "unknown flag: --leader-elect", 2},
		{"webhook --kubeconfig=absent", "--kubeconfig: ", 1},
	} {
		words := strings.Fields(c.command)
		cmd := env.Command(t.Context(), harness.Path("bin", words[0]), words[1:]...)
		if out, _ := cmd.CombinedOutput(); !strings.Contains(string(out), c.want) || cmd.ProcessState.ExitCode() != c.code {
			t.Errorf("%s exited with %d and said %s", c.command, cmd.ProcessState.ExitCode(), out)
		}
	}
}

func TestLogIncludesClientGoAndNoSecret(t *testing.T) {
	t.Parallel()
	for format, request := range map[string]string{"text": `level=DEBUG msg=Response`, "json": `"level":"DEBUG","msg":"Response"`} {
		t.Run(format, func(t *testing.T) {
			c := start(t)
			s := controller(c, "--log-format="+format, "-v=10", "--manage-certs")
			awaitLog(c, s.Process, "/secrets/winnow-tls")
			awaitLog(c, s.Process, "Successfully acquired lease")
			awaitLog(c, s.Process, request)
			expire(c, "a")
			s.Stop()

			secret, err := env.Client.CoreV1().Secrets(harness.Namespace).Get(t.Context(), "winnow-tls", metav1.GetOptions{})
			c.Must(err)
			for line := range strings.Lines(s.Log()) {
				if format == "json" && !json.Valid([]byte(line)) || format == "text" && !strings.HasPrefix(line, "time=") {
					t.Errorf("a line is not %s: %.300s", format, line)
				}
				if strings.Contains(line, "Response Body") || strings.Contains(line, base64.StdEncoding.EncodeToString(secret.Data["ca.key"])[:60]) {
					t.Fatal("a body was logged")
				}
			}
		})
	}
}

func TestProfilesAreOnlyOnTheirOwnPort(t *testing.T) {
	c := start(t)
	s := controller(c)
	for url, served := range map[string]bool{s.PprofURL: true, s.MetricsURL: false, s.ProbeURL: false} {
		if _, err := harness.HTTPGet(t.Context(), url+"/debug/pprof/heap"); (err == nil) != served {
			t.Errorf("%s: %v", url, err)
		}
	}
}
