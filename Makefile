PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --dist worksteal
PIP_INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
EXTRAS := thai,japanese,cluster,postgres,s3,gcs,https,search,wandb,mlflow
DEMO := examples/demo/pipeline.yaml

.PHONY: install install-gpu demo test test-slow lint reference bench

install: .venv/installed

.venv/bin/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "textmill needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | .venv/bin/python
	$(PIP_INSTALL) --editable '.[dev,$(EXTRAS)]'
	touch $@

# The two builds of ONNX Runtime share their files, so both go before one is installed.
install-gpu: .venv/bin/python
	$(PIP_INSTALL) --editable '.[$(EXTRAS)]'
	$(BIN)/python -m pip uninstall --quiet --yes onnxruntime onnxruntime-gpu
	$(PIP_INSTALL) 'onnxruntime-gpu[cuda,cudnn]'

demo: install
	$(BIN)/textmill run $(DEMO)
	$(BIN)/textmill sql $(DEMO) "select message, prediction, round(confidence, 2) as confidence from predictions order by id limit 8"

test: install
	$(PYTEST) --numprocesses auto --maxprocesses 4 -m 'not slow'

# These often wait for a server, so three fill two cores.
test-slow: install
	$(PYTEST) --numprocesses 3 -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: install
	$(BIN)/textmill schema > pipeline.schema.json
	$(BIN)/textmill schema --format markdown > docs/reference.md

BENCHMARKS := scoring processes training time_to_accuracy large_night features delivery cluster trust

bench: install
	$(PIP_INSTALL) --editable '.[bench]'
	for each in $(BENCHMARKS); do $(BIN)/python benchmarks/$$each.py || exit; done
