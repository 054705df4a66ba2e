PYTHON ?= python3
BIN := .venv/bin
# Some hosts turn bytecode off, which makes every command start slowly.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-openstack soak lint bench reference install pin

demo: install
	@PATH="$(CURDIR)/$(BIN):$$PATH" examples/demo.sh

test: lint
	$(BIN)/pytest --numprocesses 3 --dist loadfile -m "not alone and not slow"
	$(BIN)/pytest -m alone

test-slow: install
	$(BIN)/pytest --numprocesses 2 -m slow

test-openstack: install
	$(BIN)/pytest tests/openstack

soak: install
	$(BIN)/python -m tests.soak $(if $(SEEDS),--seeds $(SEEDS)) $(if $(FAULTS),--faults $(FAULTS)) $(if $(PLANT),--plant $(PLANT))

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: install
	$(BIN)/python -m benchmarks $(ONLY)

reference: install
	$(BIN)/python docs/reference.py

install: .venv/installed

# The build makes the gRPC stubs, so a changed .proto file means a new installation.
.venv/installed: pyproject.toml constraints.txt $(wildcard proto/covey_proto/*.proto)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q */covey*
	touch $@

pin: install
	{ echo '# The versions that Covey is tested with. `make pin` writes this file.'; \
	  $(BIN)/uv pip compile --quiet --system-certs --no-header --no-annotate --python-version 3.11 \
	    --extra dev pyproject.toml; } >constraints.new
	mv constraints.new constraints.txt
