# Each target sets up what it needs in .venv. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
# Without npm, the tests of the browser's code skip.
NODE_MODULES := $(if $(shell command -v npm),js/node_modules/.package-lock.json)
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 VECLIB_MAXIMUM_THREADS=1

export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test lint bench docs
.NOTPARALLEL:

demo: .venv/has-demo
	$(BIN)/jupyter lab examples/quickstart.ipynb $(ARGS)

test: .venv/has-test $(NODE_MODULES)
	$(ONE_THREAD) $(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: .venv/has-lint $(NODE_MODULES)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
ifdef NODE_MODULES
	cd js && npm run check && npm run fresh
else
	@echo "npm is not installed, so js/ was not checked."
endif

bench: .venv/has-bench
	$(ONE_THREAD) $(BIN)/python -m benchmarks $(ARGS)

docs: .venv/has-docs
	$(BIN)/mkdocs build --strict

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv || { rm -f $@; exit 1; }

# One stamp for each extra in pyproject.toml.
.venv/has-%: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@

js/node_modules/.package-lock.json: js/package.json js/package-lock.json
	cd js && npm ci --no-audit --no-fund
