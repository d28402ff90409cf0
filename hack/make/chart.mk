.PHONY: test-alerts
test-alerts: $(TOOLS)/promtool ## Check the chart's alert rules with promtool
	$(TOOLS)/promtool check rules charts/winnow/files/alerts.yaml
	$(TOOLS)/promtool test rules test/e2e/chart/testdata/alerts_test.yaml

$(TOOLS)/promtool:
	hack/promtool.sh $(TOOLS)

generate: chart-docs

.PHONY: chart-docs
chart-docs:
	go run ./hack/chartdoc charts/winnow
