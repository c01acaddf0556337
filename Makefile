PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-slow test-standin rehearse test-gpu lint bench

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/mvstride demo

test: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not slow and not standin and not gpu'

test-slow: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m slow

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

test-standin: setup
	$(BIN)/python -m tests.standin --exact -- -m pytest --gpu -m gpu
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 -m standin

rehearse: setup
	$(BIN)/python -m tests.rehearsal $(ARGS)

test-gpu: setup
	$(BIN)/python -m tests.hardware $(ARGS)

# ms-swift needs older libraries than ours. It gets the same torch.
.venv-swift/installed: benchmarks/speed/swift.txt constraints.txt
	$(PYTHON) -m venv .venv-swift
	.venv-swift/bin/pip install --requirement $< $$(grep -E '^(torch|torchvision|qwen-vl-utils)==' constraints.txt)
	touch $@

bench: setup .venv-swift/installed
	$(BIN)/python -m benchmarks.speed --swift .venv-swift/bin/python $(ARGS)
