# Every target first sets up .venv, which is instant when nothing has changed.
# To choose the interpreter for a new .venv: make demo PYTHON=/path/to/python3.12

BIN := .venv/bin

.PHONY: demo test lint gallery bench pins
.NOTPARALLEL:

demo:
	@sh scripts/set-up.sh
	$(BIN)/workbench demo

test:
	@sh scripts/set-up.sh dev
	$(BIN)/python -m pytest -n 2

lint:
	@sh scripts/set-up.sh dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gallery:
	@sh scripts/set-up.sh
	$(BIN)/workbench run models/

bench:
	@sh scripts/set-up.sh bench
	$(BIN)/python -m benchmarks $(ARGS)

# Record the versions now in .venv, after upgrading or adding a dependency there.
pins:
	$(BIN)/python scripts/write_pins.py
