PYTHON ?= python3
VENV := .venv
BIN := $(abspath $(VENV))/bin
INSTALL := install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test lint interop bench

demo: $(VENV)/demo
	PATH="$(BIN):$$PATH" $(BIN)/python examples/demo.py build/demo

test: $(VENV)/test
	$(BIN)/pytest -q -n auto

# mypy and import-linter cannot follow setuptools' package-dir, so they read a copy that is laid out as the wheel is.
lint: $(VENV)/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	site=$$(mktemp -d) && trap 'rm -rf "$$site"' EXIT && cp -pR blobkit "$$site" && cp -pR adapters cli "$$site/blobkit" && cd "$$site" \
	&& $(BIN)/mypy --config-file $(CURDIR)/pyproject.toml --cache-dir $(CURDIR)/build/mypy -p blobkit \
	&& $(BIN)/lint-imports --config $(CURDIR)/pyproject.toml --no-cache

interop: $(VENV)/test
	PYTHON=$(BIN)/python sh tests/interop/run

# The benchmarks time an installed wheel, so they have an environment of their own.
bench:
	test -d build/bench/venv || $(PYTHON) -m venv build/bench/venv
	rm -rf build/lib
	build/bench/venv/bin/pip $(INSTALL) '.[simd,bench]'
	build/bench/venv/bin/python benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/demo: EXTRAS = simd,demo
$(VENV)/test $(VENV)/lint: EXTRAS = simd,dask,$(@F)
$(VENV)/demo $(VENV)/test $(VENV)/lint: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip $(INSTALL) --editable '.[$(EXTRAS)]'
	touch $@
