.PHONY: observability-tools
observability-tools:
	@hack/tools.sh prometheus promtool operator-crds jq
test: observability-tools
