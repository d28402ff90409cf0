# The release to build. It becomes the binaries' version, the chart's, and the image's tag.
VERSION ?= $(shell awk '$$1 == "appVersion:" { print $$2 }' charts/winnow/Chart.yaml)
# Archives for Linux hold all three binaries, and the others hold the kubectl plugin.
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
# The image to build, for which architecture, and with what: docker, podman or buildah.
IMAGE ?= winnow
IMAGE_ARCH ?= $(shell go env GOARCH)
BUILDER ?= $(firstword $(foreach b,docker podman buildah,$(shell command -v $(b))) docker)

.PHONY: dist
dist: $(TOOLS)/helm ## Build release archives, the packaged chart and checksums into dist/
	HELM=$(TOOLS)/helm hack/dist.sh release $(VERSION) $(PLATFORMS)

.PHONY: image
image: ## Build the container image of both servers
	hack/dist.sh image $(VERSION) $(IMAGE_ARCH)
	$(BUILDER) build --platform linux/$(IMAGE_ARCH) --build-arg BINARIES=prebuilt --build-arg VERSION=$(VERSION:v%=%) --tag $(IMAGE):$(VERSION:v%=%) .

.PHONY: test-install
test-install: ## Check that go install works from a git URL, outside the checkout
	hack/check-install.sh
