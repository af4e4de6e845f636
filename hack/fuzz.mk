FUZZTIME ?= 30s
# FUZZ is a pattern for the names of the targets to run.
FUZZ ?= .

.PHONY: fuzz
fuzz: ## Run each fuzz target for FUZZTIME (30s); make test runs only their seeds
	@grep -rE --include '*_test.go' -o '^func Fuzz[[:alnum:]_]*' $$(go list -f '{{.Dir}}' ./...) | sort -u | \
	while IFS=: read -r file declaration; do \
	  target=$${declaration#func }; [[ $$target =~ $(FUZZ) ]] || continue; \
	  echo "==> $$target"; \
	  go test "$${file%/*}" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) </dev/null; \
	done
