PYTHON ?= python3
RELAX := .venvs/relax/bin
RELAY := .venvs/relay/bin
DEMO := .venvs/demo/bin
NATIVE := .venvs/native
NATIVE_SOURCES := $(wildcard runtime/native/*/*.cc runtime/native/*/*.h)
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
# Each environment writes this package's metadata as it installs it.
IN_TURN := flock .venvs

# Tests start many processes, and without bytecode each would compile PyTorch and TVM again.
unexport PYTHONDONTWRITEBYTECODE
# Each core has a worker of pytest, from which idle threads would take time by spinning.
test-relax test-relay: export OMP_NUM_THREADS := 1
test-relax test-relay: export TVM_NUM_THREADS := 1
export TVM_TRT_TEST_NATIVE := $(CURDIR)/$(NATIVE)/build
export PATH := $(PATH):$(CURDIR)/$(NATIVE)/bin

MAKEFLAGS += --no-print-directory

.PHONY: test lint lint-native native test-relax test-relay browser demo docs

test:
	$(MAKE) --jobs 3 --output-sync lint lint-native browser
	$(MAKE) test-relax test-relay

lint: .venvs/relax/ready
	$(RELAX)/ruff check .
	$(RELAX)/ruff format --check .
	$(RELAX)/mypy

lint-native: native
	$(NATIVE)/bin/clang-format --dry-run --Werror $(NATIVE_SOURCES)
	ls $(filter-out %/tensorrt.cc,$(wildcard runtime/native/src/*.cc)) runtime/native/examples/run_model.cc \
	  | xargs -n 1 -P "$$(nproc)" $(NATIVE)/bin/clang-tidy --quiet -p $(NATIVE)/build

# With no SDK. The tests run what needs no engine, under the sanitizers.
native: $(NATIVE)/ready .venvs/relax/ready .venvs/relay/ready
	$(NATIVE)/bin/cmake -S runtime/native -B $(NATIVE)/build --log-level=WARNING -DTVM_TRT_TESTS=ON \
	  -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF \
	  -DTVM_RELAX_ROOT=$$(realpath .venvs/relax/lib/*/site-packages) \
	  -DTVM_RELAY_ROOT=$$(realpath .venvs/relay/lib/*/site-packages/tvm) \
	  -DCMAKE_PREFIX_PATH=$(CURDIR)/$(NATIVE)/debian/usr -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
	  -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS='-Werror $(SANITIZERS)'
	$(NATIVE)/bin/cmake --build $(NATIVE)/build --parallel "$$(nproc)"

test-relax: .venvs/relax/ready browser native
	$(RELAX)/pytest -q -n auto --dist worksteal

test-relay: .venvs/relay/ready native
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
	$(RELAX)/pip install -q --no-compile -r requirements/relax.txt
	$(IN_TURN) $(RELAX)/pip install -q --no-compile -r requirements/relax.txt -e '.[relax]'
	touch $@

.venvs/relay/ready: setup.py requirements/relay.txt requirements/relay-tvm.txt
	python=$$(tools/find-python-3.10) && "$$python" -m venv --clear $(@D)
	$(RELAY)/pip install -q --no-compile --no-deps --require-hashes -r requirements/relay-tvm.txt
	$(IN_TURN) $(RELAY)/pip install -q --no-compile -r requirements/relay.txt -e .
	touch $@

$(NATIVE)/ready: requirements/native.txt tools/install-native-tools
	$(PYTHON) -m venv --clear $(@D)
	$(NATIVE)/bin/pip install -q --no-compile -r requirements/native.txt
	tools/install-native-tools $(CURDIR)/$(NATIVE)
	touch $@

.venvs/demo/ready: setup.py requirements/demo.txt
	$(PYTHON) -m venv --clear $(@D)
	$(DEMO)/pip install -q -r requirements/demo.txt -e '.[relax]'
	touch $@
