// Package multicluster_test checks multi-cluster Services between two real
// control planes. East also hosts the hub, and has IPv4 Services only. West is
// dual-stack, and reaches the hub through a link that tests can cut. A third
// member, north, is played by the tests.
package multicluster_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/tools/clientcmd"
	mcsclient "sigs.k8s.io/mcs-api/pkg/client/clientset/versioned/typed/apis/v1beta1"

	"github.com/winnow-dev/winnow/test/harness"
)

// dualStack is all loopback, and so has a single IPv6 address to give out: ::1.
const dualStack = "127.78.0.0/16,::/127"

type cluster struct {
	*harness.Env
	name, hubKubeconfig string
	mcs                 mcsclient.MulticlusterV1beta1Interface
}

var (
	east, west = &cluster{name: "east"}, &cluster{name: "west"}
	hub        *harness.Hub
	westLink   *link
	// north acts on the hub with that member's credentials.
	north *harness.User
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "12")
	code, err := 1, setUp(context.Background())
	if err == nil {
		code = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	for _, c := range []*cluster{east, west} {
		if c.Env != nil {
			c.Stop()
		}
	}
	os.Exit(code)
}

func setUp(ctx context.Context) (err error) {
	var planes errgroup.Group
	planes.Go(func() error { return east.install(ctx, "") })
	planes.Go(func() error { return west.install(ctx, dualStack) })
	if err := planes.Wait(); err != nil {
		return err
	}
	if hub, err = harness.NewHub(ctx, east.ControlPlane, "east", "west", "north"); err != nil {
		return err
	}
	if westLink, err = newLink(strings.TrimPrefix(hub.Config.Host, "https://")); err != nil {
		return err
	}
	for _, c := range []*cluster{east, west} {
		if c.hubKubeconfig, err = hub.Credentials(ctx, c.name); err != nil {
			return err
		}
	}
	config, err := clientcmd.BuildConfigFromFlags("https://"+westLink.Addr().String(), west.hubKubeconfig)
	if err != nil {
		return err
	}
	if west.hubKubeconfig, err = hub.WriteKubeconfig(config); err != nil {
		return err
	}
	if config, err = hub.ServiceAccount(ctx, "winnow-hub", "member-north"); err != nil {
		return err
	}
	north = harness.NewUser(config)
	if err := harness.Until(ctx, func() error { return put(ctx, north, "winnow-member-north", "heartbeat", "1", "") }); err != nil {
		return err
	}
	for _, c := range []*cluster{east, west} {
		planes.Go(func() (err error) {
			if err = c.restart(ctx); err == nil {
				c.Webhook, err = c.StartWebhook(ctx)
			}
			return err
		})
	}
	return planes.Wait()
}

func (c *cluster) install(ctx context.Context, serviceRange string) (err error) {
	c.Env, err = harness.Start(ctx, harness.Options{
		Plane: harness.PlaneOptions{ServiceRange: serviceRange}, Values: harness.MemberValues("", c.name), NoController: true, NoWebhook: true,
	})
	if err == nil {
		c.mcs, err = mcsclient.NewForConfig(c.Config)
	}
	return err
}

// restart replaces the controller. Unless told otherwise it waits an hour for a
// silent member, so that a slow machine silences nobody.
func (c *cluster) restart(ctx context.Context, args ...string) (err error) {
	if c.Controller != nil {
		c.Controller.Kill()
	}
	c.Controller, err = c.StartController(ctx, slices.Concat([]string{
		"--hub-kubeconfig=" + c.hubKubeconfig, "--leader-elect=false", "--member-timeout=1h",
	}, args)...)
	return err
}
