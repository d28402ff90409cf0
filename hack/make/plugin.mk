.PHONY: bench-plugin
bench-plugin: build $(CLUSTER) ## Measure the plugin's peak memory over 50,000 objects, live and offline
	go test -timeout 30m -ldflags '-s -w' -run '^$$' -bench PlanMemory -benchtime 1x ./test/e2e/cli
