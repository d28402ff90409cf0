# The acts of the demo to play, such as ACTS=jobs,sync. The default is all but sync.
ACTS ?=

.PHONY: demo
demo: .demo/demo ## Watch Winnow clean a real local cluster
	@exec .demo/demo --acts='$(ACTS)'

.PHONY: playground
playground: .demo/demo ## Run the demo's cluster until Ctrl-C, and print its kubeconfig
	@exec .demo/demo --playground

.demo/demo: build $(CLUSTER)
	go build -ldflags '-s -w' -o $@ ./hack/demo
