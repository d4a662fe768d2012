PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
EXAMPLE := examples/heads.mlir
BUILD_INPUTS := pyproject.toml CMakeLists.txt $(wildcard aiefold/lower/native/*.cpp aiefold/lower/native/*.h)

.PHONY: demo model test coverage sanitize lint benchmark clean

demo: $(VENV)/.installed
	@mkdir -p build
	@$(BIN)/aiefold-opt $(EXAMPLE) -o build/before.mlir
	$(BIN)/aiefold-opt --aiefold-optimize $(EXAMPLE) -o build/after.mlir
	@diff build/before.mlir build/after.mlir || true
	$(BIN)/aiefold-opt --aiefold-optimize examples/gemm.mlir -o build/gemm.mlir
	$(BIN)/aiefold verify examples/gemm.mlir build/gemm.mlir
	$(BIN)/python examples/blend.py
	$(BIN)/aiefold check examples/hang.mlir; test $$? = 1

# Downloads SmolLM2-135M-Instruct, 270 MB, the first time.
model: $(VENV)/.installed-example
	$(BIN)/python -m examples.smollm2 --compare

test: $(VENV)/.installed-test
	$(BIN)/lit --succinct --verbose test
	$(BIN)/pytest -q --numprocesses=auto --maxprocesses=4 --dist=worksteal

# Counts only what any checkout can run: no corpus, and no downloaded model.
coverage: export AIEFOLD_CORPUS := /nonexistent
coverage: export HF_HUB_OFFLINE := 1
coverage: $(VENV)/.installed-test
	$(BIN)/coverage erase
	$(BIN)/coverage run $(BIN)/lit --succinct --verbose test
	$(BIN)/coverage run -m pytest -q --numprocesses=auto --maxprocesses=4 --dist=worksteal
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report

# Python is not built with ASan, so its runtime is preloaded, and libstdc++ for the exceptions that it intercepts.
sanitize: $(VENV)/.installed-test
	$(BIN)/pip install --quiet --no-deps --upgrade --target build/sanitized -Ccmake.define.AIEFOLD_SANITIZE=ON .
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 $(BIN)/python test/lower/packing/sanitized.py build/sanitized

lint: $(VENV)/.installed-test $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.installed-test
	for name in canonicalize streams dataflow scale commands optimize tensor_read packing whole_model timing tuning; do $(BIN)/python benchmarks/$$name.py || exit 1; done

clean:
	rm -rf $(VENV) build

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.installed-%: $(BUILD_INPUTS) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
