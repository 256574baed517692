# Every target sets up what it needs, in .venv and build/.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export HSIFORGE_DATA ?= $(wildcard $(CURDIR)/../shared/data)

NATIVE := CMakeLists.txt $(shell find csrc tests/native -type f)

.PHONY: build test test-slow test-pretend test-floor test-clang test-huge sanitize lint format
.PHONY: docs wheel demo bench generators gpu-wheels gpu-check

build: .venv/built

.venv/tools: requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@

.venv/built: .venv/tools pyproject.toml $(NATIVE)
	$(BIN)/pip install --quiet --no-build-isolation --editable . \
	  -Cbuild-dir=build/dev -Ccmake.define.HSIFORGE_EMULATORS=ON -Ccmake.define.HSIFORGE_REPLAY=ON
	touch $@

# The NEON kernels, for tests under qemu, where there is a cross compiler.
ARM_CXX := $(shell command -v aarch64-linux-gnu-g++)
build/arm/replay: .venv/tools $(NATIVE)
	$(BIN)/cmake -S . -B build/arm -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
	  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=$(ARM_CXX) \
	  -DHSIFORGE_CUDA=OFF -DHSIFORGE_MODULE=OFF -DHSIFORGE_REPLAY=ON
	$(BIN)/cmake --build build/arm
	touch $@

# Two processes at once, whose idle threads must sleep and not spin on the other's core.
PYTEST = OMP_WAIT_POLICY=PASSIVE $(1)/python -m pytest -n 2 --dist worksteal

test: build
	$(call PYTEST,$(BIN)) -m 'not slow and not huge'

test-slow: build $(if $(ARM_CXX),build/arm/replay)
	$(call PYTEST,$(BIN)) -m 'slow and not huge'

# The GPU's tests on a pretend one, which patches torch and so needs its own process.
test-pretend: build
	$(BIN)/pytest -p pretend_cuda -k gpu

# The lowest version that pyproject.toml allows of each dependency but torch, laid over .venv.
build/floor/installed: .venv/tools pyproject.toml tools/floor.py
	rm -rf build/floor
	$(BIN)/pip install --quiet --no-warn-conflicts --only-binary=:all: --target build/floor $$($(BIN)/python tools/floor.py)
	touch $@

test-floor: build build/floor/installed
	PYTHONPATH=$(CURDIR)/build/floor $(call PYTEST,$(BIN)) -m 'not slow and not huge' \
	  --ignore tests/ops --ignore tests/gan --ignore tests/studies

# Clang's kernels, as a wheel in an environment of its own that borrows the dependencies of .venv.
CLANG := build/clang-env
SITE_PACKAGES = -c 'import site; print(site.getsitepackages()[0])'
test-clang: build
	rm -rf $(CLANG)
	$(PYTHON) -m venv --without-pip $(CLANG)
	CXX=clang++ $(MAKE) wheel CUDA=OFF WHEEL_BUILD=build/clang DIST=$(CLANG)
	$(BIN)/pip --python $(CLANG) install --quiet --no-deps $(CLANG)/*.whl
	$(BIN)/python $(SITE_PACKAGES) > "$$($(CLANG)/bin/python $(SITE_PACKAGES))/borrowed.pth"
	$(CLANG)/bin/python tools/tutorials.py first-scenes
	$(call PYTEST,$(CLANG)/bin) -m 'not slow and not huge' -k 'not emulated' \
	  tests/ops tests/hapke tests/recipe tests/test_released.py

test-huge: build
	$(BIN)/pytest -m huge

# Each sanitizer gets its own replay program, through which the kernels' tests then run.
sanitize: build
	set -e; for kind in address,undefined thread; do \
	  $(BIN)/cmake -S . -B build/$$kind -G Ninja --log-level=WARNING -DHSIFORGE_CUDA=OFF \
	    -DHSIFORGE_MODULE=OFF -DHSIFORGE_REPLAY=ON -DHSIFORGE_EMULATORS=ON \
	    -DCMAKE_CXX_FLAGS="-O1 -g1 -fsanitize=$$kind -fno-sanitize-recover=all"; \
	  $(BIN)/cmake --build build/$$kind; \
	done
	HSIFORGE_SANITIZE=1 $(call PYTEST,$(BIN)) tests/ops -k sanitized

lint: build
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	@$(BIN)/clang-format --dry-run --Werror $(filter-out CMakeLists.txt,$(NATIVE))

format: .venv/tools
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format --quiet
	@$(BIN)/clang-format -i $(filter-out CMakeLists.txt,$(NATIVE))

docs: build
	$(BIN)/python tools/settings_page.py
	$(BIN)/mkdocs build

# For this Python and this machine's glibc or newer. Without nvcc, give CUDA=OFF.
CUDA = ON
WHEEL_BUILD = build/wheel
DIST = dist
wheel: .venv/tools
	rm -f $(WHEEL_BUILD)/*.whl
	$(BIN)/pip wheel --quiet --no-deps --no-build-isolation --wheel-dir $(WHEEL_BUILD) . \
	  -Cbuild-dir=$(WHEEL_BUILD) -Ccmake.define.HSIFORGE_CUDA=$(CUDA)
	$(BIN)/auditwheel repair --wheel-dir $(DIST) $(WHEEL_BUILD)/*.whl

demo: build
	$(BIN)/hsiforge generate jasper --count 8 --size 128 --snr 40 -o demo/scenes.zarr --overwrite
	$(BIN)/hsiforge show demo/scenes.zarr -o demo/scene.png --overwrite

# Rebuilds the bundled generators from the real scenes in HSIFORGE_DATA.
SCENES = $(HSIFORGE_DATA)/scenes
TRAIN = $(BIN)/hsiforge train --overwrite --no-report -o python/hsiforge/data/generators
generators: build
	$(TRAIN)/jasper.safetensors $(SCENES)/jasper/zhu/jasperRidge2_R198.mat \
	  --truth $(SCENES)/jasper/zhu/end4.mat --names tree,water,dirt,road \
	  --wavelengths $(SCENES)/jasper/envi/jasperRidge2_R198.hdr
	$(TRAIN)/samson.safetensors $(SCENES)/samson/zhu/samson_1.mat \
	  --truth $(SCENES)/samson/zhu/end3.mat --names soil,tree,water \
	  --wavelengths $(SCENES)/samson/envi/samson_1.img.hdr
	$(TRAIN)/urban.safetensors $(SCENES)/urban/urban_crop_hysupp.mat

# Numba is a peer, and brings an older NumPy, so it is kept out of .venv.
build/peers/installed: .venv/tools
	rm -rf build/peers
	$(BIN)/pip install --quiet --no-warn-conflicts --target build/peers numba
	touch $@

bench: build build/peers/installed
	PYTHONPATH=$(CURDIR)/build/peers $(BIN)/python -m benchmarks $(ARGS)

# For a GPU machine with no network; build/gpu-wheels must go there with the tree.
GPU_PYTHON ?= 3.12
gpu-wheels:
	$(PYTHON) tools/gpu_check.py --wheels $(GPU_PYTHON)

# Uses the Python that is active, with its own torch, and not .venv.
gpu-check: PATH := $(subst $(BIN):,,$(PATH))
gpu-check:
	$(PYTHON) tools/gpu_check.py $(RESULTS) --steps $(STEPS)
