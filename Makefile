PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test versions bench docs

demo: .venv/ready
	$(BIN)/poolgate demo

# make test T=tests/unit runs just those tests.
test: .venv/ready
	$(BIN)/tox $(if $(T),-e tests -- $(T))

versions: .venv/ready
	$(BIN)/tox -e versions

# Write the generated parts of the reference pages.
docs: .venv/ready
	$(BIN)/python -m docs.generator

# make bench B=routing
bench: .venv/ready
	@test "$(B)" != network || $(BIN)/pip install -q -c constraints.txt matplotlib >&2
	@test "$(B)" != campaign || $(BIN)/pip install -q snakemake >&2
	@$(BIN)/python benchmarks/$(or $(B),$(error name a benchmark, as in B=routing or B=lists)).py

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "set PYTHON to 3.15 or newer")'
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install -q -c constraints.txt -e . tox
	touch $@
