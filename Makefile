# Every target sets up .venv first. In an environment that you made yourself, such as the one of
# environment.yml, pass VENV= and the active Python is used as it is.
PYTHON ?= python3
VENV ?= .venv
ARGS ?=

ifeq ($(VENV),)
PY := python
else
PY := $(VENV)/bin/python
BASE := $(VENV)/.base
DEV := $(VENV)/.dev
endif

.PHONY: reproduce test lint figures lab html benchmark

reproduce: $(BASE)
	$(PY) -m cl_core reproduce $(ARGS)

test: lint
	$(PY) -m pytest -n 2 --dist loadgroup $(ARGS)

lint: $(DEV)
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy
	$(PY) -c "from importlinter.cli import lint_imports_command as lint; lint()" --no-cache

figures: $(BASE)
	$(PY) -m cl_core reproduce --profile recorded --publish $(ARGS)

lab: $(BASE)
	JUPYTER_PREFER_ENV_PATH=1 $(PY) -m jupyterlab notebooks $(ARGS)

html: $(BASE)
	$(PY) -m cl_core html $(ARGS)

benchmark: $(BASE)
	$(PY) -m benchmarks $(ARGS)

$(VENV)/.created:
	@$(PYTHON) -c "import sys; sys.version_info >= (3, 11) or sys.exit('Python 3.11 or later is needed: make PYTHON=python3.12')"
	$(PYTHON) -m venv $(VENV)
	@touch $@

# Compiling every installed module takes longer than compiling, on first use, the few that we import.
$(VENV)/.base: pyproject.toml $(VENV)/.created
	@echo "Installing into $(VENV). PyTorch is a large download, so the first time takes a while."
	$(PY) -m pip install --quiet --no-compile --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml $(VENV)/.created
	@echo "Installing into $(VENV), with the development tools."
	$(PY) -m pip install --quiet --no-compile --editable ".[dev]"
	@touch $@ $(VENV)/.base
