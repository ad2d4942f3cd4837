PYTHON ?= python3
BIN := .venv/bin
NATIVE := $(shell find ptree ptree_cf -name '*.pyx' -o -name '*.pxd' -o -name '*.[ch]')

.PHONY: build demo test lint bench clean

build: .venv/built

demo: build
	$(BIN)/ptree-cf demo

test: build .venv/with-test
	$(BIN)/python -m pytest

lint: build .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint $(filter %.pyx %.pxd,$(NATIVE))
	$(BIN)/mypy

bench: build .venv/with-bench
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv build *.egg-info
	find ptree ptree_cf -name '*.so' -delete

# Dependency groups need pip 25.1.
.venv/created:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -qq 'pip>=25.1'
	touch $@

.venv/built: .venv/created pyproject.toml setup.py $(NATIVE)
	@echo "Building the native code, which takes about a minute"
	$(BIN)/python -m pip install -qq --editable '.[all]'
	touch $@

.venv/with-%: pyproject.toml | .venv/built
	$(BIN)/python -m pip install -qq --group $*
	touch $@
