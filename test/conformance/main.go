// Command conformance runs the upstream multi-cluster Services conformance suite
// against two members with no nodes, and says what passed and what was not run.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/winnow-dev/winnow/test/harness"
)

func main() {
	suite := flag.String("suite", "", "the suite's test `program`")
	reports := flag.String("reports", "", "the `folder` for its reports")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *suite, *reports)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "conformance:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, suite, reports string) error {
	if suite == "" || reports == "" {
		return errors.New("-suite and -reports are required; run `make conformance`")
	}
	suite, err := filepath.Abs(suite)
	if err != nil {
		return err
	}
	report := filepath.Join(reports, "ginkgo.json")
	if err := errors.Join(os.MkdirAll(reports, 0o750), os.RemoveAll(report)); err != nil {
		return err
	}

	options := harness.Options{Plane: harness.PlaneOptions{Controllers: []string{"deployment", "replicaset", "endpointslice"}}}
	east, err := harness.Start(ctx, options)
	if err != nil {
		return err
	}
	defer east.Stop()
	hub, err := harness.NewHub(ctx, east.ControlPlane, "east", "west")
	if err != nil {
		return err
	}
	if err := hub.Join(ctx, east, "east", ""); err != nil {
		return err
	}
	west, err := hub.StartMember(ctx, "west", options)
	if err != nil {
		return err
	}
	defer west.Stop()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	config := clientcmdapi.NewConfig()
	for name, env := range map[string]*harness.Env{"east": east, "west": west} {
		if err := startKubelet(ctx, env.Client); err != nil {
			return err
		}
		config.Clusters[name] = &clientcmdapi.Cluster{Server: env.Config.Host, CertificateAuthorityData: env.Config.CAData}
		config.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: env.Config.BearerToken}
		config.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	}
	kubeconfig := filepath.Join(east.Dir, "both")
	if err := clientcmd.WriteToFile(*config, kubeconfig); err != nil {
		return err
	}

	cmd := exec.CommandContext(ctx, suite, "-kubeconfig", kubeconfig, "-contexts", "east,west", "-project", "Winnow",
		"-ginkgo.label-filter", "!"+labelDNS+" && !"+labelConnectivity, "-ginkgo.skip", unexportedSpec,
		"-ginkgo.json-report", filepath.Base(report), "-ginkgo.no-color")
	cmd.Dir, cmd.Stdout, cmd.Stderr = reports, os.Stdout, os.Stderr
	return errors.Join(cmd.Run(), summarize(os.Stdout, report))
}
