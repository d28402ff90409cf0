# The seed of the churn and the faults, and the length of the soak (0 skips it).
SEED ?= 1
SOAK ?= 10m

.PHONY: chaos
chaos: build $(CLUSTER) ## Run every fault under churn, then a soak
	go test -count=1 -timeout 0 -ldflags '-s -w' -v $(TESTFLAGS) ./test/chaos -chaos.slow -chaos.seed=$(SEED) -chaos.soak=$(SOAK)
