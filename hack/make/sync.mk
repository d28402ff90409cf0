.PHONY: bench-sync
bench-sync: build $(CLUSTER) ## Measure how fast a SyncPolicy fills etcd, and its lag
	go test -count=1 -timeout 20m -ldflags '-s -w' -run '^$$' -bench Mirror -benchtime 1x ./test/e2e/sync
