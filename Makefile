PYTHON ?= python3
BIN := .venv/bin
WANTED := --constraint constraints.txt --editable '.[dev]'
# uv does not read pip's settings, so it is told pip's index. Where it still fails, pip takes over.
PIP_INDEX = $$($(BIN)/python -m pip config list | sed -nE "s/^(global|install)\.index-url='(.*)'/\2/p" | tail -n 1)

.PHONY: repro test test-lowest install lint generate

repro: install
	$(BIN)/python -P -m adame_stages run

test: install
	$(BIN)/python -m pytest --numprocesses logical --maxprocesses 8 --dist loadfile $(ARGS)

# Puts the lowest allowed versions of these packages ahead of the installed ones, and runs the tests.
LOWEST = filelock|jinja2|psutil|pydantic|pydantic-core|rich|ruamel-yaml|skl2onnx|typer
test-lowest: install
	rm -rf build/lowest && mkdir -p build
	$(BIN)/uv pip compile --quiet --resolution lowest-direct pyproject.toml | grep -E '^($(LOWEST))==' >build/lowest.txt
	$(BIN)/python -m pip install --quiet --no-deps --target build/lowest --requirement build/lowest.txt
	PYTHONPATH=$(CURDIR)/build/lowest $(MAKE) test

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

generate: install
	$(BIN)/python tools/generate.py

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "AdaME needs Python 3.11 or newer. Name one: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	@index=$${UV_DEFAULT_INDEX:-$${PIP_INDEX_URL:-$(PIP_INDEX)}}; \
	if [ -n "$$index" ]; then export UV_DEFAULT_INDEX="$$index"; fi; \
	$(BIN)/uv pip install --python $(BIN)/python $(WANTED) || $(BIN)/python -m pip install $(WANTED)
	touch $@
