CHART := charts/sandbox-identity
GENERATED += $(CHART)/generated config/default/install.yaml

# render MANAGER SIDECAR TAG prints the manifests. They hold no CRD and no Namespace, so deleting them deletes no grant.
render = helm template sandbox-identity $(CHART) --namespace sandbox-identity-system --set crds.enabled=false \
	--set-string manager.image.repository=$1,sidecar.image.repository=$2,manager.image.tag=$3,sidecar.image.tag=$3

.PHONY: helm
helm:
	@hack/tools.sh helm
tools: helm

# A prerequisite runs before config/ is written, so it calls controller-gen itself.
.PHONY: generate-chart
generate: generate-chart
generate-chart: helm
	@hack/tools.sh controller-gen
	rm -rf $(CHART)/generated
	controller-gen crd paths=./api/... output:dir=$(CHART)/generated/crd
	for source in internal/manager hack/rbac/*; do role=$${source##*/}; \
	  controller-gen rbac:roleName=sandbox-identity-$$role,fileName=$$role.yaml paths=./$$source output:dir=$(CHART)/generated/rbac; done
	{ echo "# Written by make generate, from $(CHART)."; $(call render,registry.invalid/manager,registry.invalid/sidecar,unset); } >config/default/install.yaml

.PHONY: install-yaml
install-yaml: helm ## Write dist/install.yaml and dist/crds.yaml for the images in REGISTRY; VALUES may name a values file
	$(if $(REGISTRY),,$(error name the registry that has the images: make install-yaml REGISTRY=registry.example.com/sandbox-identity))
	@mkdir -p dist
	$(call render,$(REGISTRY)/manager,$(REGISTRY)/sidecar,$(VERSION)) $(if $(VALUES),--values $(VALUES)) >dist/install.yaml
	cat config/crd/*.yaml >dist/crds.yaml
