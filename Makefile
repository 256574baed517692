# Every target sets up what it needs, in .venv and build/.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export HSIFORGE_DATA ?= $(wildcard $(CURDIR)/../shared/data)

NATIVE := CMakeLists.txt $(shell find csrc tests/native -type f)

.PHONY: build test lint format demo bench generators gpu-check

build: .venv/built

.venv/tools: requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@

.venv/built: .venv/tools pyproject.toml $(NATIVE)
	$(BIN)/pip install --quiet --no-build-isolation --editable . \
	  -Cbuild-dir=build/dev -Ccmake.define.HSIFORGE_EMULATORS=ON
	touch $@

test: build
	$(BIN)/pytest

lint: build
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(filter-out CMakeLists.txt,$(NATIVE))

format: .venv/tools
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format --quiet
	$(BIN)/clang-format -i $(filter-out CMakeLists.txt,$(NATIVE))
