PYTHON ?= python3
DATA ?= ../shared/data
# A major version to provision from conda-forge, or the bin folder of an installed PostgreSQL.
POSTGRES ?= 18
BASE_URL ?= http://localhost:11434/v1
MAJORS ?= 15 16 17 18
# Tests often wait for a server or a timeout, so three workers keep two cores busy.
WORKERS ?= 3
BIN := .venv/bin
# Each of these files says that .venv holds one list of requirements. The demo's lists are parts of the first.
READY := .venv/ready
CLIENT_READY := .venv/client-ready
IMPORT_READY := .venv/import-models-ready
PYTEST := $(BIN)/pytest -q --postgres=$(POSTGRES)
COMPILE := $(BIN)/uv pip compile -q --universal --python-version 3.11 --generate-hashes --no-header --no-annotate
# Without bytecode, every command that a test starts would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint conformance soak live matrix lock bench bench-search accuracy generated wheel package

demo: $(if $(MODEL),$(IMPORT_READY),$(CLIENT_READY))
	$(BIN)/data-agent demo $(if $(MODEL),--local '$(MODEL)')

test: $(READY)
	$(PYTEST) -n $(WORKERS) --dist worksteal $(if $(WITH_DATA),--data=$(DATA) -o norecursedirs=".* bench live soak") $(ARGS)

conformance:
	$(MAKE) test WITH_DATA=1

soak: $(READY)
	$(PYTEST) -s tests/soak $(ARGS)

live: $(READY)
	$(PYTEST) tests/live $(ARGS)

matrix: $(READY)
	set -e; for major in $(MAJORS); do $(MAKE) test POSTGRES=$$major; done

bench: .venv-bench/ready
	.venv-bench/bin/python tests/bench/run.py $(ARGS)

bench-search: .venv-bench-search/ready
	.venv-bench-search/bin/python tests/bench/search/run.py --data=$(DATA) $(ARGS)

accuracy: .venv-accuracy/ready
	.venv-accuracy/bin/python tests/bench/accuracy/run.py --data=$(DATA) --base-url=$(BASE_URL) --model=$(MODEL) $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tests/support/lint_sql.py

generated: $(READY)
	REGENERATE=1 $(PYTEST) tests/test_docs.py tests/test_privileges.py -k 'reference or matrix'

wheel: $(READY)
	rm -rf dist
	$(BIN)/uv build -q --wheel

package: wheel
	tests/support/check_package.sh $(CURDIR)/dist/*.whl git+file://$(CURDIR)

lock: $(READY)
	$(COMPILE) --group backend -o pyext/data_agent/installer/backend.txt
	$(COMPILE) --group backend-numpy -o pyext/data_agent/installer/numpy.txt
	$(COMPILE) pyproject.toml --all-extras --group dev $(addprefix -c pyext/data_agent/installer/,backend.txt numpy.txt) -o requirements/dev.txt
	$(COMPILE) pyproject.toml -c requirements/dev.txt -o requirements/client.txt
	$(COMPILE) pyproject.toml --extra import-models -c requirements/dev.txt -o requirements/import-models.txt
	$(COMPILE) pyproject.toml --group bench -o requirements/bench.txt
	$(COMPILE) pyproject.toml --group bench-search -o requirements/bench-search.txt
	$(COMPILE) pyproject.toml --group accuracy -o requirements/accuracy.txt

# pip installs only uv, by its pin and hashes, and uv installs the rest.
$(BIN)/uv:
	$(PYTHON) -m venv .venv
	sed -n '/^uv==/,/[^\\]$$/p' requirements/client.txt > .venv/uv.txt
	$(BIN)/pip install -q -r .venv/uv.txt

$(READY): requirements/dev.txt
$(CLIENT_READY): requirements/client.txt
$(IMPORT_READY): requirements/import-models.txt
$(READY) $(CLIENT_READY) $(IMPORT_READY): pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install -q -p .venv --require-hashes -r $(filter %.txt,$^)
	$(BIN)/uv pip install -q -p .venv --no-deps -e .
	touch $@

.venv-%/ready: pyproject.toml requirements/%.txt | $(BIN)/uv
	$(BIN)/uv venv -q --clear -p .venv $(@D)
	$(BIN)/uv pip install -q -p $(@D) --compile-bytecode -r requirements/$*.txt
	$(BIN)/uv pip install -q -p $(@D) --no-deps -e .
	touch $@
