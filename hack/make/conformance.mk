generate: mcs-crds

# The files are copied whole, with their licence headers.
.PHONY: mcs-crds
mcs-crds:
	go mod download sigs.k8s.io/mcs-api
	mkdir -p charts/winnow/files/multicluster
	install -m 644 "$$(go list -m -f '{{.Dir}}' sigs.k8s.io/mcs-api)"/config/crd/*.yaml charts/winnow/files/multicluster/

.PHONY: conformance
conformance: build $(CLUSTER) $(TOOLS)/mcs-conformance ## Run the upstream multi-cluster Services conformance suite
	go run -ldflags '-s -w' ./test/conformance -suite $(TOOLS)/mcs-conformance -reports dist/conformance

$(TOOLS)/mcs-conformance: hack/tools/mcs-conformance/go.mod
	go -C hack/tools/mcs-conformance test -c -vet=off -ldflags '-s -w' -o $(abspath $@) .
