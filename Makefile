# Each target first installs the Debian packages that it lacks.

SHELL := /bin/bash
.SHELLFLAGS := -o pipefail -c
BUILD ?= build
PYTHON := /usr/bin/python3
CONFIGURE := cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING
export BRANCHLINE_BUILD := $(BUILD)
PYTEST := $(PYTHON) -m pytest -rs --numprocesses $(shell nproc)

# $(call configure-sanitized,FOLDER,SANITIZER,OPTIMISATION)
configure-sanitized = cmake -S . -B $(1) -G Ninja --log-level=WARNING -DBRANCHLINE_SANITIZE=$(2) \
  -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_BUILD_TYPE=Sanitize -DCMAKE_CXX_FLAGS=$(3) \
  -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=mold
# A file's tests share recordings, so each file stays with one worker.
ALL_TESTS := --dist loadfile tests
THREADED_TESTS := tests -m threads

.PHONY: build build-all test test-asan test-tsan test-external fuzz demo bench lint format clean
.PHONY: package wheel tarball check-clone check-debian-13 cross-syntax cross-check check-qemu-10 check-new-kernel
.NOTPARALLEL:

build:
	@scripts/install-packages build
	@scripts/provide-qemu $(BUILD)/qemu
	@test -f $(BUILD)/build.ninja || $(CONFIGURE) -DBRANCHLINE_TESTS=OFF
	cmake --build $(BUILD) --target distribution

package: build
	@scripts/install-packages package
	cd $(BUILD) && cpack

wheel: build
	cmake --build $(BUILD) --target wheel

tarball: build
	packaging/make-tarball $(BUILD) $(BUILD)

build-all:
	@scripts/install-packages build test
	@scripts/provide-qemu $(BUILD)/qemu
	@$(CONFIGURE) -DBRANCHLINE_TESTS=ON
	cmake --build $(BUILD)

test: build-all
	@scripts/unpack-guest-kernel $(BUILD)/guest
	@scripts/make-python-environment $(BUILD)/python-environment
	ctest --test-dir $(BUILD) --output-on-failure --no-tests=error
	$(PYTEST) $(ALL_TESTS)

# For example: make test-external CLONES=~/src
test-external: build-all
	@scripts/install-packages external
	scripts/unpack-external $(BUILD)/external $(CLONES)
	BRANCHLINE_EXTERNAL=$(abspath $(BUILD)/external) $(PYTEST) -m external tests

test-asan:
	@scripts/install-packages build test sanitize
	@$(call configure-sanitized,$(BUILD)-asan,address,-O1)
	cmake --build $(BUILD)-asan
	ctest --test-dir $(BUILD)-asan --output-on-failure --no-tests=error
	BRANCHLINE_BUILD=$(BUILD)-asan fuzz/run.py --seeds
	BRANCHLINE_BUILD=$(BUILD)-asan $(PYTEST) $(ALL_TESTS)

test-tsan:
	@scripts/install-packages build test sanitize
	@$(call configure-sanitized,$(BUILD)-tsan,thread,-O1)
	cmake --build $(BUILD)-tsan --target branchline libbranchline
	BRANCHLINE_BUILD=$(BUILD)-tsan $(PYTEST) $(THREADED_TESTS)

# For example: make fuzz FUZZ_OPTIONS='intel arm --seconds 60'
fuzz:
	@scripts/install-packages build test sanitize
	@$(call configure-sanitized,$(BUILD)-fuzz,address,-O1) -DBRANCHLINE_FUZZ=ON
	cmake --build $(BUILD)-fuzz --target branchline fuzzer
	BRANCHLINE_BUILD=$(BUILD)-fuzz fuzz/run.py $(FUZZ_OPTIONS)

demo: build
	cmake --build $(BUILD) --target word_count
	$(BUILD)/branchline record -o $(BUILD)/demo.data -- $(BUILD)/word_count LICENSE
	$(BUILD)/branchline report -i $(BUILD)/demo.data --stdio -n --dsos word_count --percent-limit 0.1 \
	  | cut -c -100
	$(BUILD)/branchline script -i $(BUILD)/demo.data --call-trace --graph-function count_word \
	  | sed -n 1,20p | cut -c -160

# For example: make bench BENCH_OPTIONS='--scale 0.1 --part mixes'
bench: build-all
	@scripts/install-packages bench
	$(PYTHON) -u bench/run.py $(BENCH_OPTIONS)

lint:
	@scripts/install-packages build test lint
	@cmake -S . -B $(BUILD)-lint -G Ninja --log-level=WARNING -DBRANCHLINE_PRECOMPILE=OFF -DBRANCHLINE_UNITY=OFF
	scripts/lint $(BUILD)-lint

cross-syntax:
	@scripts/install-packages build cross
	scripts/check-aarch64-syntax

cross-check: build-all
	@scripts/install-packages cross
	scripts/check-aarch64 $(BUILD)

check-qemu-10: build-all
	scripts/check-qemu-10 $(BUILD)

check-new-kernel: build-all
	scripts/check-new-kernel $(BUILD)

# Times a newcomer's first steps, without a compiler cache.
check-clone:
	folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && git clone -q "file://$$PWD" "$$folder" && \
	  time CCACHE_DISABLE=1 $(MAKE) -C "$$folder" demo BUILD=build

check-debian-13:
	@scripts/install-packages debian-13
	scripts/check-debian-13 $(BUILD)

format:
	@scripts/install-packages lint
	find src include packaging bench examples fuzz tests -name '*.[ch]pp' -o -name '*.[ch]' | xargs clang-format-19 -i

clean:
	rm -rf $(BUILD)
