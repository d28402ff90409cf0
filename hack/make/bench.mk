# The rows to run (all by default), a factor on their sizes, and a folder for profiles.
ROWS ?=
SCALE ?= 1
PROFILES ?=
PROFILE_CPU ?= true

.PHONY: bench
bench: build $(CLUSTER) ## Measure speed and memory against the targets
	@go run ./test/bench -rows '$(ROWS)' -scale '$(SCALE)' -profiles '$(PROFILES)' -profile-cpu=$(PROFILE_CPU)
