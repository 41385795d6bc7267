# Python 3.14 if it is installed, or else python3. That is resolved outside the checkout, because
# pyenv refuses to run here when it lacks the version in .python-version.
PRINT_EXECUTABLE := -c 'import sys; print(sys.executable)'
PYTHON ?= $(shell python3.14 $(PRINT_EXECUTABLE) 2>/dev/null || (cd / && python3 $(PRINT_EXECUTABLE)))
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint package bench

demo: $(VENV)/.installed
	$(BIN)/ridgepath fit --example diabetes

test: $(VENV)/.installed-test
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: $(VENV)/.installed-test
	$(BIN)/ruff check . .ci/package
	$(BIN)/ruff format --check . .ci/package
	$(BIN)/mypy

package: $(VENV)/.installed
	$(BIN)/python .ci/package

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.speed

$(BIN)/python:
	"$(PYTHON)" -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
