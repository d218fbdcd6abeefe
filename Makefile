PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
LOCK := $(BIN)/uv pip compile -q pyproject.toml --universal --python-version 3.11 --generate-hashes \
	--no-header --no-annotate

# Only the command line sets it: a variable that happens to be in the environment must not push a release.
REGISTRY :=

.PHONY: demo unit test monitoring lint e2e stack bench chaos soak release crd reference lock

demo: $(READY)
	@exec $(BIN)/python -m e2e.demo $(ARGS)

# A test that asks for an external program (the API server, a Go client, sops) is skipped here.
unit: $(READY)
	E2E_NO_TOOLS=1 $(BIN)/pytest tests/unit -q -n 3 --dist worksteal $(ARGS)

# The tests mostly wait for tokens to expire, so more workers than cores pay off. They start credhealer
# thousands of times, which must not compile it each time where PYTHONDONTWRITEBYTECODE is set.
test: $(READY)
	$(BIN)/python -m compileall -q operator
	$(BIN)/python -m e2e.tools test
	$(BIN)/pytest tests -n 5 --dist loadgroup -m "not prometheus" $(ARGS)

# Apart, because `make test` needs no program that it cannot download.
monitoring: $(READY)
	$(BIN)/pytest tests/integration -m prometheus $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

e2e: $(READY)
	$(BIN)/python -m e2e.cluster $(ARGS)

stack: $(READY)
	@exec $(BIN)/python -m e2e.stack $(ARGS)

bench: $(READY)
	$(BIN)/python -m e2e.bench $(ARGS)

soak: $(READY)
	$(BIN)/python -m e2e.bench.soak $(ARGS)

chaos: $(READY)
	$(BIN)/python -m e2e.chaos $(ARGS)

release: $(READY)
	@$(BIN)/python -m e2e.packaging $(if $(REGISTRY),--registry='$(REGISTRY)') $(if $(BASE_IMAGE),--base='$(BASE_IMAGE)')

reference: $(READY)
	$(BIN)/python -m e2e.reference

crd: $(READY)
	$(BIN)/credhealer crd > crds/credentialhealths.yaml
	$(BIN)/credhealer crd --grants > crds/credentialgrants.yaml
	cp crds/*.yaml charts/credhealer/files/

lock: $(READY)
	$(LOCK) -o operator/requirements.txt
	$(LOCK) --group dev -c operator/requirements.txt -o tests/requirements.txt

$(READY): tests/requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else \
		"credhealer needs Python 3.11 or later: name one with make PYTHON=python3.12")'
	@echo "Installing the locked Python packages into $(VENV)"
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/pip install -q --disable-pip-version-check --require-hashes -r tests/requirements.txt
	@$(BIN)/pip install -q --disable-pip-version-check --no-deps --no-build-isolation -e .
	@touch $@
