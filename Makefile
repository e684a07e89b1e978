PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
INSTALL := install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test lint interop bench

demo: .venv/demo
	PATH="$(BIN):$$PATH" $(BIN)/python examples/demo.py build/demo

test: .venv/test
	$(BIN)/pytest -q -n auto

# mypy and import-linter cannot follow setuptools' package-dir, so they read a copy that is laid out as the wheel is.
lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	site=$$(mktemp -d) && trap 'rm -rf "$$site"' EXIT && cp -pR blobkit "$$site" && cp -pR adapters cli "$$site/blobkit" && cd "$$site" \
	&& $(BIN)/mypy --config-file $(CURDIR)/pyproject.toml --cache-dir $(CURDIR)/build/mypy -p blobkit \
	&& $(BIN)/lint-imports --config $(CURDIR)/pyproject.toml --no-cache

interop: .venv/test
	PYTHON=$(BIN)/python sh tests/interop/run

# The benchmarks time an installed wheel, so they have an environment of their own.
bench:
	test -d build/bench/venv || $(PYTHON) -m venv build/bench/venv
	rm -rf build/lib
	build/bench/venv/bin/pip $(INSTALL) '.[simd,bench]'
	build/bench/venv/bin/python benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo: EXTRAS = simd,demo
.venv/test .venv/lint: EXTRAS = simd,dask,$(@F)
.venv/demo .venv/test .venv/lint: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip $(INSTALL) --editable '.[$(EXTRAS)]'
	touch $@
