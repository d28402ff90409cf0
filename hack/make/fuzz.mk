# How long each fuzz target runs.
FUZZTIME ?= 1m

# go test fuzzes one target of one package at a time. Only packages that have a
# target are built: listing the tests of the others would start their clusters.
# By default, shrinking one new input can take up a whole minute of the run.
.PHONY: fuzz
fuzz: ## Run each fuzz target of PKG for FUZZTIME
	@files=$$(go list -f '{{range .TestGoFiles}}{{$$.Dir}}/{{.}} {{end}}{{range .XTestGoFiles}}{{$$.Dir}}/{{.}} {{end}}' $(PKG)) || exit 1; \
	ran=0; failed=; \
	for file in $$files; do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\)(.*\*testing\.F).*/\1/p' "$$file"); do \
			echo "$$target in $${file#$(CURDIR)/}"; ran=$$((ran + 1)); \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 2s -ldflags '-s -w' $(TESTFLAGS) "$$(dirname "$$file")" || failed="$$failed $$target"; \
		done; \
	done; \
	test $$ran -gt 0 || { echo "No fuzz target in $(PKG)."; exit 1; }; \
	test -z "$$failed" || { echo "Failed:$$failed"; exit 1; }
