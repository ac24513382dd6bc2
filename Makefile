# Both targets set themselves up inside the checkout: uv in .tools (unless it is on the PATH), packages in .venv.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/bin/uv)
BIN := .venv/bin
INSTALL := $(UV) pip install --quiet --python .venv

.PHONY: demo test lint

demo: .venv/demo-installed
	$(BIN)/flipwise demo

test: .venv/test-installed
	$(BIN)/pytest $(ARGS)

lint: .venv/test-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.tools/bin/uv:
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --target .tools uv

.venv/pyvenv.cfg: | $(UV)
	$(UV) venv --quiet --python $(PYTHON) .venv

.venv/demo-installed: pyproject.toml | .venv/pyvenv.cfg
	@echo "Installing flipwise, torch and transformers into .venv"
	$(INSTALL) --editable '.[local]'
	@touch $@

.venv/test-installed: .venv/demo-installed
	$(INSTALL) --editable '.[local,math]' --group test --group lint
	@touch $@
