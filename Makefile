# Every target installs the tools that it needs under .tools/, without root.

TOOLS := $(or $(realpath .tools),$(CURDIR)/.tools)
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 60
BASE ?= HEAD

export PATH := $(TOOLS)/env/bin:$(PATH)
export CCACHE_SLOPPINESS := pch_defines,time_macros,include_file_mtime,include_file_ctime
export TZDIR := $(TOOLS)/env/share/zoneinfo
export CCACHE_DEPEND := true

NINJA = $(TOOLS)/env/bin/ninja -C $(BUILD) -j$(JOBS)
# Sets up a build folder, with further flags for CMake.
configure = test -f $(1)/build.ninja || cmake -S . -B $(1) -G Ninja --log-level=WARNING \
  -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_COMPILER_LAUNCHER=$(TOOLS)/env/bin/ccache \
  -DCMAKE_PREFIX_PATH=$(TOOLS)/env $(2)
# Builds targets in a folder of their own, under sanitizers.
sanitized = { $(call configure,$(1),-DLOCKSTEP_SANITIZE=$(2)); } && \
  $(TOOLS)/env/bin/ninja -C $(1) -j$(JOBS) $(3)
BASELINE := proto/released.binpb
# The last release, from which the upgrade test starts.
RELEASE := cf1e202
ASAN := address,undefined
PACKAGE = deploy/local/run image --binaries $(BUILD)/bin
# The tracked and new files that match the given patterns.
files = $$(git ls-files --cached --others --exclude-standard $(1))

.PHONY: sanitize sanitize-servers fuzz reference baseline bench images install dist manifests test-pods soak
.PHONY: test-programs sanitized-programs
.PHONY: up down demo build test unit check lint lint-text format tools test-tools last-release configure clean

build: configure
	@$(NINJA) programs

demo: build
	@deploy/local/run demo --binaries $(BUILD)/bin

up: build
	@deploy/local/run sandbox up --binaries $(BUILD)/bin

down:
	@deploy/local/run sandbox down

test-programs: configure test-tools last-release
	@$(NINJA) all

test: test-programs
	ctest --test-dir $(BUILD) --output-on-failure --no-tests=error -j3

sanitized-programs: tools
	@$(call sanitized,build-asan,$(ASAN),unit_tests fuzzer planted_bugs)
	@$(call sanitized,build-tsan,thread,unit_threads planted_bugs)

sanitize: sanitized-programs
	scripts/sanitize

sanitize-servers: configure
	@$(NINJA) e2e_daemonset
	@$(call sanitized,build-asan,$(ASAN),programs)
	@$(call sanitized,build-tsan,thread,programs planted_bugs)
	scripts/sanitize servers $(BUILD)/tests/e2e_daemonset

fuzz: tools
	@$(call sanitized,build-asan,$(ASAN),fuzzer)
	scripts/sanitize fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

bench: build
	@$(NINJA) lockstep-load lockstep-render-timer
	@deploy/local/run bench --binaries $(BUILD)/bin $(BENCH_FLAGS)

soak: configure
	@$(NINJA) e2e_chaos
	LOCKSTEP_CHAOS_FAULTS=$(or $(FAULTS),200) LOCKSTEP_CHAOS_SEED=$(SEED) $(BUILD)/tests/e2e_chaos

test-pods: images test-tools
	@$(NINJA) e2e_pods
	deploy/local/isolate $(BUILD)/tests/e2e_pods

images: build
	@$(PACKAGE) images dist/images

install: build
	@$(PACKAGE) install "$(DESTDIR)$(PREFIX)"

dist: build
	@$(PACKAGE) $(if $(DIST_URL),--url $(DIST_URL)) tarball dist

manifests: tools
	@$(PACKAGE) manifests dist/manifests $(HELM_FLAGS)

reference: build
	python scripts/reference.py --binaries $(BUILD)/bin

# At a release: from then on, `make lint` refuses what would break its gRPC clients.
baseline: tools
	buf build --exclude-source-info --output $(BASELINE)

# What needs no compiler, and so ends in seconds.
lint-text: tools
	clang-format --dry-run --Werror $(call files,'*.cc' '*.h')
	buf lint && buf format --diff --exit-code
	buf breaking --against $(BASELINE)
	python scripts/check_docs.py
	python scripts/check_includes.py
	ruff check --quiet && ruff format --quiet --check
	mypy
	shellcheck $$(git grep -lI --untracked '^#!/usr/bin/env bash' -- ':!*.md')

lint: lint-text build
	python scripts/reference.py --binaries $(BUILD)/bin --check
	@$(NINJA) -k0 tidy

unit: configure
	@$(NINJA) unit_tests
	ctest --test-dir $(BUILD) --output-on-failure --no-tests=error -j$(JOBS) -L unit

# For after each edit. It gives clang-tidy only what differs from BASE, and for a header its source.
check: lint-text unit
	@{ git diff --name-only --diff-filter=d $(BASE); git ls-files --others --exclude-standard; } | \
	  sed -n 's/\.\(cc\|h\)$$/.cc/p' | sort -u | while read -r file; do [ ! -e "$$file" ] || echo "$$file"; done | \
	  xargs --no-run-if-empty -n1 -P$(JOBS) clang-tidy --quiet -p $(BUILD)

format: tools
	clang-format -i $(call files,'*.cc' '*.h')
	buf format --write && ruff format --quiet

tools:
	@scripts/install-tools environment.yml $(TOOLS)/env

test-tools:
	@scripts/install-tools tests/rabbitmq-3.10.yml $(TOOLS)/rabbitmq-3.10
	@scripts/install-tools tests/tools.yml $(TOOLS)/test

last-release: tools
	@scripts/build-release $(RELEASE) $(TOOLS)/releases/$(RELEASE) $(JOBS)
	@ln -sfn $(RELEASE) $(TOOLS)/releases/last

configure: tools
	@$(call configure,$(BUILD),$(CMAKE_FLAGS))

clean:
	rm -rf $(BUILD) build-asan build-tsan
