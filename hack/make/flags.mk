generate: flag-docs

# The tables come from the binaries, which may not build until their deep copies are up to date.
.PHONY: flag-docs
flag-docs: $(TOOLS)/controller-gen
	$(TOOLS)/controller-gen object paths=./api/...
	$(MAKE) build
	go run ./hack/flagdoc docs/flags.md bin/controller bin/webhook
