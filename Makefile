PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed

.PHONY: demo test studies lint docs benchmark install-check

demo: $(INSTALLED)
	test -e demo/catalog.yaml || $(BIN)/reefgrid example demo
	$(BIN)/reefgrid run demo/catalog.yaml

test: $(INSTALLED)
	$(BIN)/pytest -q --numprocesses=auto --maxprocesses=4

studies: $(INSTALLED)
	REEFGRID_STUDIES=1 $(BIN)/pytest -q -k "study_is"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/python docs/generate.py

benchmark: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --editable ".[benchmark]"
	$(BIN)/python benchmarks/run.py

install-check: $(INSTALLED)
	$(BIN)/python tests/install_check.py

$(INSTALLED): pyproject.toml .python-version
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	$(BIN)/python -m compileall -q reefgrid kernels
	touch $@
