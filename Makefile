# Each target installs what it needs: Debian packages, and Python packages into .venv.
PYTHON ?= python3
JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 30
FUZZ_TARGETS ?= address arguments artifact extents image labels npy npz onnx pb pool request runner schedule text
TRIPLE ?= aarch64-linux-gnu
VERITUNE_AGENTS ?= $(or $(XDG_DATA_HOME),$(HOME)/.local/share)/veritune
# The tests emulate the architecture that this machine has not.
OTHER := $(if $(filter aarch64,$(shell uname -m)),x86_64,aarch64)
BIN := $(CURDIR)/.venv/bin
CXX_FILES = $(shell find src include python tests benchmarks examples fuzz -name '*.cpp' -o -name '*.[ch]')

# The pip build shares its folder with the C++ tests, so that everything is compiled once.
PIP_INSTALL := $(BIN)/pip install --quiet --no-build-isolation --no-deps --force-reinstall . \
	--config-settings=build-dir=build/release --config-settings=cmake.define.VERITUNE_WERROR=ON \
	--config-settings=build.tool-args=-j$(JOBS)

# $(call sanitized,FOLDER,SANITIZERS,TARGET)
sanitized = cmake -S . -B build/$(1) -G Ninja -DPython_EXECUTABLE=$(BIN)/python \
	-DVERITUNE_TESTS=ON -DVERITUNE_SANITIZE=$(2) -DCMAKE_CXX_FLAGS_RELEASE='-O1 -g1' \
	--log-level=WARNING && ninja -C build/$(1) -j$(JOBS) $(3)

.PHONY: demo build cross macos wheel test test-frameworks gpu-kit test-gpu test-gpu-kit test-package \
	lint format docs site sanitize fuzz packages test-packages clean

demo: build
	$(BIN)/python examples/mobilenet.py build/demo
	$(BIN)/veritune tune build/demo/mobilenet.onnx --budget 20s --db build/demo/records.db \
		-o build/demo/mobilenet.vtm
	$(BIN)/veritune check build/demo/mobilenet.vtm --db build/demo/records.db
	$(BIN)/veritune run build/demo/mobilenet.vtm --inputs build/demo/inputs.npz
	$(BIN)/veritune bench build/demo/mobilenet.vtm

build: .venv/build.installed
	@echo "Building. The first time, this takes about ten minutes on two cores, and prints nothing."
	$(PIP_INSTALL) --config-settings=cmake.define.VERITUNE_TESTS=OFF

cross:
	JOBS=$(JOBS) scripts/cross "$(TRIPLE)" "$(VERITUNE_AGENTS)" "$(TOOLCHAIN)"

# Compiles and links the agent and the runtime library for macOS, which nothing here can run.
macos: .venv/test.installed
	ZIG=$$($(BIN)/python -c 'import ziglang; print(ziglang.__path__[0])')/zig \
		cmake -S . -B build/macos -G Ninja --toolchain cmake/ZigForMacos.cmake --log-level=WARNING \
		-DVERITUNE_DEVICE_ONLY=ON -DVERITUNE_WERROR=ON -DCMAKE_CXX_FLAGS_RELEASE='-O1 -g0'
	ninja -C build/macos -j$(JOBS)

wheel: .venv/wheel.installed
	PATH="$(BIN):$$PATH" CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) scripts/wheel

test: .venv/test.installed
	JOBS=$(JOBS) scripts/cross $(OTHER)-linux-gnu build/agents
	$(PIP_INSTALL) --config-settings=cmake.define.VERITUNE_TESTS=ON
	ctest --test-dir build/release -j$(JOBS) --output-on-failure --no-tests=error
	PATH="$(BIN):$$PATH" ORT_DISABLE_TELEMETRY=1 $(BIN)/pytest -n $(JOBS) --dist worksteal

test-frameworks: .venv/test.installed build
	scripts/test-frameworks

# Installs the wheel, and then the last commit from its git URL, as a user would.
test-package: wheel .venv/test.installed
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) ORT_DISABLE_TELEMETRY=1 \
		$(BIN)/python -m pytest tests/package --durations=10

# A folder that runs the back ends' tests and the benchmarks on any machine with a GPU, offline.
gpu-kit: .venv/test.installed
	scripts/install-packages xz-utils
	$(PIP_INSTALL) --config-settings=cmake.define.VERITUNE_TESTS=ON
	PATH="$(BIN):$$PATH" cmake --build build/release --target kit-llvm
	$(BIN)/python scripts/gpu_kit.py build/release build/gpu-kit

test-gpu: gpu-kit
	VERITUNE_NVRTC=$${VERITUNE_NVRTC:-$$(echo $(CURDIR)/.venv/lib/*/site-packages/nvidia/cu13/lib/libnvrtc.so.13)} \
		PATH="$(BIN):$$PATH" build/gpu-kit/run --report build/gpu-report.json

test-gpu-kit: gpu-kit
	scripts/install-packages bubblewrap
	$(BIN)/python -m pytest tests/kit

lint: .venv/test.installed site
	scripts/install-packages clang-format-19 clang-tidy-19
	clang-format-19 --dry-run --Werror $(CXX_FILES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(PIP_INSTALL) --config-settings=cmake.define.VERITUNE_TESTS=ON
	$(BIN)/python scripts/units.py build/release | xargs -P $(JOBS) -L 1 \
		clang-tidy-19 -p build/release --config-file=.clang-tidy --quiet \
		--extra-arg=-fno-caret-diagnostics

format: .venv/test.installed
	scripts/install-packages clang-format-19
	clang-format-19 -i $(CXX_FILES)
	$(BIN)/ruff format

docs: build
	$(BIN)/veritune operators > docs/operators.md
	$(MAKE) site

# The manual, in build/site. It needs no build, and fails on a broken link or anchor.
site: .venv/docs.installed
	$(BIN)/mkdocs build --strict

sanitize: .venv/test.installed
	$(call sanitized,asan,address$(comma)undefined,veritune_tests)
	ctest --test-dir build/asan -j$(JOBS) --output-on-failure --no-tests=error
	$(call sanitized,tsan,thread,thread_pool_tests)
	setarch -R build/tsan/bin/thread_pool_tests

# Each target runs for FUZZ_SECONDS. What it finds is left in build/fuzz.
fuzz: build .venv/test.installed
	scripts/install-packages clang-19 libclang-rt-19-dev
	cmake -S . -B build/fuzz -G Ninja -DPython_EXECUTABLE=$(BIN)/python -DVERITUNE_FUZZ=ON \
		-DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 --log-level=WARNING \
		-DVERITUNE_SANITIZE=address,undefined -DCMAKE_CXX_FLAGS_RELEASE='-O1 -g1'
	ninja -C build/fuzz -j$(JOBS) veritune-fuzz
	PATH="$(BIN):$$PATH" $(BIN)/python fuzz/seeds.py build/fuzz/corpus
	cd build/fuzz && for target in $(FUZZ_TARGETS); do mkdir -p corpus/$$target && \
		FUZZ_TARGET=$$target bin/veritune-fuzz corpus/$$target -artifact_prefix=$$target- \
		-max_total_time=$(FUZZ_SECONDS) -timeout=20 -max_len=32768 -close_fd_mask=1 || exit; done

comma := ,

packages:
	@scripts/install-packages $$(grep -v '^#' scripts/packages.txt)

test-packages: packages
	@scripts/install-packages $$(grep -v '^#' scripts/packages-test.txt)

.venv/build.installed: scripts/requirements-build.txt | packages
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r $<
	touch $@

.venv/test.installed: scripts/requirements-test.txt .venv/build.installed | test-packages
	$(BIN)/pip install --quiet -r $<
	touch $@

.venv/docs.installed: scripts/requirements-docs.txt .venv/build.installed
	$(BIN)/pip install --quiet -r $<
	touch $@

.venv/wheel.installed: scripts/requirements-wheel.txt .venv/build.installed
	$(BIN)/pip install --quiet -r $<
	touch $@

clean:
	rm -rf build dist .venv
