PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
PLUGIN_LDFLAGS = -s -w -X github.com/sandbox-identity/sandbox-identity/internal/version.Version=$(VERSION)
PLUGIN_DIR = $(if $(PREFIX),$(PREFIX)/bin,$(or $(shell go env GOBIN),$(firstword $(subst :, ,$(shell go env GOPATH)))/bin))
# Helm takes only a semantic version, so a build between tags keeps the one in Chart.yaml.
CHART_VERSION = $(shell sed -nE 's/^v?([0-9]+\.[0-9]+\.[0-9]+(-[A-Za-z0-9.-]+)?)$$/\1/p' <<<'$(VERSION)')

.PHONY: install
install: ## Install the plugin kubectl sbid, with its completion, into GOBIN or PREFIX/bin
	go build -ldflags '$(PLUGIN_LDFLAGS)' -o "$(PLUGIN_DIR)/" ./cmd/kubectl-sbid
	ln -sf kubectl-sbid "$(PLUGIN_DIR)/kubectl_complete-sbid"
	@[ "$$(command -v kubectl-sbid)" -ef "$(PLUGIN_DIR)/kubectl-sbid" ] || echo "For kubectl to find it, put $(PLUGIN_DIR) first on your PATH."

.PHONY: dist
dist: ## Write the plugin's archives for PLATFORMS, the chart, install.yaml for REGISTRY, and their checksums to dist/
	$(if $(REGISTRY),,$(error name the registry that has the images: make dist REGISTRY=registry.example.com/sandbox-identity))
	rm -rf dist bin/dist
	@$(MAKE) install-yaml
	bin/tools/helm package $(CHART) --destination dist --app-version $(VERSION) $(addprefix --version ,$(CHART_VERSION))
	@for platform in $(PLATFORMS); do \
	  echo "==> building the plugin for $$platform"; \
	  os=$${platform%/*} arch=$${platform#*/}; name=kubectl-sbid_$(VERSION)_$${os}_$$arch; \
	  GOOS=$$os GOARCH=$$arch go build -trimpath -ldflags '$(PLUGIN_LDFLAGS)' -o bin/dist/$$name/ ./cmd/kubectl-sbid; \
	  cp LICENSE bin/dist/$$name/; \
	  if [ $$os = windows ]; then \
	    zip -qj dist/$$name.zip bin/dist/$$name/*; \
	  else \
	    ln -s kubectl-sbid bin/dist/$$name/kubectl_complete-sbid; \
	    tar -czf dist/$$name.tar.gz -C bin/dist/$$name kubectl-sbid kubectl_complete-sbid LICENSE; \
	  fi; \
	done
	cd dist && sums=$$(shasum -a 256 -- *) && echo "$$sums" >checksums.txt
