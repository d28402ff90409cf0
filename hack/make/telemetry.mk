test tools: $(TOOLS)/otlp-receiver

# Built once per TOOLS folder, as the other tools are.
$(TOOLS)/otlp-receiver:
	go -C hack/tools/otlp-receiver build -ldflags '-s -w' -o $(abspath $@) .
