PYTHON ?= python3
RELAX := .venvs/relax/bin
RELAY := .venvs/relay/bin
DEMO := .venvs/demo/bin

.PHONY: test lint test-relax test-relay browser demo docs

test: lint test-relax test-relay

lint: .venvs/relax/ready
	$(RELAX)/ruff check .
	$(RELAX)/ruff format --check .
	$(RELAX)/mypy

test-relax: .venvs/relax/ready browser
	$(RELAX)/pytest -q -n auto --dist worksteal

test-relay: .venvs/relay/ready
	$(RELAY)/pytest -q -n auto --dist worksteal

browser: .venvs/relax/ready
	tools/install-browser $(RELAX)/python

demo: .venvs/demo/ready
	$(DEMO)/python examples/semantic_search.py

docs: .venvs/relax/ready .venvs/relay/ready
	$(RELAX)/python tools/ops_table.py
	$(RELAY)/python tools/ops_table.py

.venvs/relax/ready: setup.py requirements/relax.txt
	$(PYTHON) -m venv --clear $(@D)
	$(RELAX)/pip install -q --no-compile -r requirements/relax.txt -e '.[relax]'
	touch $@

.venvs/relay/ready: setup.py requirements/relay.txt requirements/relay-tvm.txt
	python=$$(tools/find-python-3.10) && "$$python" -m venv --clear $(@D)
	$(RELAY)/pip install -q --no-compile --no-deps --require-hashes -r requirements/relay-tvm.txt
	$(RELAY)/pip install -q --no-compile -r requirements/relay.txt -e .
	touch $@

.venvs/demo/ready: setup.py requirements/demo.txt
	$(PYTHON) -m venv --clear $(@D)
	$(DEMO)/pip install -q -r requirements/demo.txt -e '.[relax]'
	touch $@
