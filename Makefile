PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal
DEMO := examples/demo/pipeline.yaml

.PHONY: install demo test test-slow lint bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "textmill needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev,thai,japanese,cluster,postgres,s3,gcs,https]'
	touch $@

demo: install
	$(BIN)/textmill run $(DEMO)
	$(BIN)/textmill sql $(DEMO) "select message, prediction, round(confidence, 2) as confidence from predictions order by id limit 8"

test: install
	$(PYTEST) -m 'not slow'

test-slow: install
	$(PYTEST) -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

BENCHMARKS := scoring processes training time_to_accuracy large_night features

bench: install
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[bench]'
	for each in $(BENCHMARKS); do $(BIN)/python benchmarks/$$each.py || exit; done
