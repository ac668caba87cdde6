# Each target first installs the Debian packages that it lacks.

SHELL := /bin/bash
.SHELLFLAGS := -o pipefail -c
BUILD ?= build
PYTHON := /usr/bin/python3
CONFIGURE := cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING
export BRANCHLINE_BUILD := $(BUILD)

.PHONY: build build-all test demo bench check-hardware lint cross-check format clean
.NOTPARALLEL:

build:
	@scripts/install-packages build
	@test -f $(BUILD)/build.ninja || $(CONFIGURE) -DBRANCHLINE_TESTS=OFF
	cmake --build $(BUILD) --target branchline

build-all:
	@scripts/install-packages build test
	@$(CONFIGURE) -DBRANCHLINE_TESTS=ON
	cmake --build $(BUILD)

test: build-all
	@scripts/unpack-guest-kernel $(BUILD)/guest
	ctest --test-dir $(BUILD) --output-on-failure --no-tests=error
	$(PYTHON) -m pytest -rs tests

demo: build
	cmake --build $(BUILD) --target word_count
	$(BUILD)/branchline record -o $(BUILD)/demo.data -- $(BUILD)/word_count LICENSE
	$(BUILD)/branchline report -i $(BUILD)/demo.data --stdio -n --dsos word_count --percent-limit 0.1 \
	  | cut -c -100
	$(BUILD)/branchline script -i $(BUILD)/demo.data --call-trace --graph-function count_word \
	  | sed -n 1,20p | cut -c -160

# For example: make bench BENCH_OPTIONS='--scale 0.1 --part errors'
bench: build-all
	$(PYTHON) -u bench/run.py $(BENCH_OPTIONS)

# For a machine with Intel PT, CoreSight or BTS.
check-hardware: build
	@scripts/install-packages perf
	BRANCHLINE=$(BUILD)/branchline scripts/check-hardware

lint:
	@scripts/install-packages build test lint
	@$(CONFIGURE) -DBRANCHLINE_TESTS=ON
	scripts/lint $(BUILD)

cross-check:
	@scripts/install-packages build cross
	scripts/check-aarch64

format:
	@scripts/install-packages lint
	find src bench examples tests -name '*.cpp' -o -name '*.[ch]' | xargs clang-format-19 -i

clean:
	rm -rf $(BUILD)
