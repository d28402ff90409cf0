package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/winnow-dev/winnow/test/harness"
)

func syncing(s *stage) {
	mirrorNodes(s)
	shareService(s)
}

func mirrorNodes(s *stage) {
	const example, prefix = "examples/sync/nodes.yaml", "/clusters/prod/nodes/"
	s.load("sync-nodes.yaml")
	s.say("A SyncPolicy keeps the cluster's Nodes in an outside etcd. This is %s, sent to a local one.", example)
	policy, err := os.ReadFile(harness.Path(example))
	if !s.check(err) {
		return
	}
	store, err := harness.StartStore(s.ctx, s.env.Dir, false)
	if !s.check(err) {
		return
	}
	defer store.Close()
	s.check(harness.NewUser(s.env.Config).Apply(s.ctx, "", strings.ReplaceAll(string(policy), "http://etcd.example:2379", store.URL)))

	holds := func(nodes ...string) {
		var keys map[string]string
		s.until(func() (err error) {
			if keys, err = store.Read(s.ctx, prefix); err == nil && !slices.Equal(slices.Sorted(maps.Keys(keys)), nodes) {
				err = fmt.Errorf("etcd holds %v, and not %v", keys, nodes)
			}
			return err
		})
		for _, node := range nodes {
			s.line(green, fmt.Sprintf("etcd: %s%s %s", prefix, node, keys[node]))
		}
	}
	holds("worker-1", "worker-2")
	s.say("A Node leaves, and its key goes with it.")
	s.run("kubectl delete node worker-2")
	holds("worker-1")
}

// shareService makes the demo's cluster a member called east, and the hub too.
func shareService(s *stage) {
	s.say("Starting a second cluster, west. It meets this one, east, on a hub.")
	if s.err != nil {
		return
	}
	hub, err := harness.NewHub(s.ctx, s.env.ControlPlane, "east", "west")
	if !s.check(err) || !s.check(hub.Join(s.ctx, s.env, "east", values)) {
		return
	}
	west, err := hub.StartMember(s.ctx, "west", harness.Options{})
	if !s.check(err) {
		return
	}
	defer west.Stop()
	s.await(west, "kubectl create namespace shop", "created")
	s.load("sync-service.yaml")

	s.say("East exports a Service.")
	s.run("kubectl get service/checkout serviceexport/checkout -n shop", "checkout")
	s.await(west, "kubectl get endpointslices -n shop", "192.0.2.11")
	s.say("In west, it appears with east's endpoints.")
	s.runOn(west, "kubectl get serviceimports,services,endpointslices -n shop", true, []string{"checkout", "192.0.2.11"})

	s.say("East withdraws it.")
	s.run("kubectl delete serviceexport checkout -n shop")
	const none = "No resources found"
	s.await(west, "kubectl get serviceimports,services,endpointslices -n shop", none)
	s.say("In west, nothing stale is left.")
	s.runOn(west, "kubectl get serviceimports,services,endpointslices -n shop", true, []string{none})
}
