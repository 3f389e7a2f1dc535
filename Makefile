PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS := learners machine step export first_run networks compass discovery sweeps reading formats logs \
	accuracy forecasting start robustness uncertainty plans controls alarms

# Every library comes in the version that the lock names, and so does the build backend.
LOCK := constraints.txt
INSTALL := PIP_CONSTRAINT=$(LOCK) PIP_BUILD_CONSTRAINT=$(LOCK) \
	$(BIN)/pip install --quiet --disable-pip-version-check

.PHONY: demo test lint docs bench lock test-wheel test-extras test-lowest test-newest
.PRECIOUS: .venv/with-%

demo: .venv/installed
	$(BIN)/nexting demo

# With worksteal each worker starts on its own folders, so few kernels are compiled twice.
test: .venv/with-test
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/with-test .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/with-docs
	$(BIN)/mkdocs build --strict

# BLAS gets one thread, as we do, and chooses its own code for this processor.
bench: .venv/with-bench
	for name in $(BENCHMARKS); do \
		env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE OPENBLAS_NUM_THREADS=1 \
		$(BIN)/python -m benchmarks.$$name || exit; \
	done

test-wheel:
	PYTHON=$(PYTHON) .ci/wheel

test-extras:
	PYTHON=$(PYTHON) .ci/extras

test-lowest test-newest:
	PYTHON=$(PYTHON) .ci/versions $(@:test-%=%)

# One lock serves every system, and every Python from 3.11 on.
lock: | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --upgrade uv
	printf 'hatchling\neditables\n' | $(BIN)/uv pip compile - pyproject.toml \
		--extra test --extra lint --extra docs --universal --python-version 3.11 --upgrade \
		--quiet --no-annotate --custom-compile-command 'make lock' --output-file $(LOCK)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml $(LOCK) | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/with-%: pyproject.toml $(LOCK) | $(BIN)/python
	$(INSTALL) --editable ".[$*]"
	touch $@
