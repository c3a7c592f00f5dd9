# Every target installs the tools that it needs under .tools/, without root.

TOOLS := $(or $(realpath .tools),$(CURDIR)/.tools)
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)

export PATH := $(TOOLS)/env/bin:$(PATH)
export CCACHE_SLOPPINESS := pch_defines,time_macros,include_file_mtime,include_file_ctime
export CCACHE_DEPEND := true

NINJA = $(TOOLS)/env/bin/ninja -C $(BUILD) -j$(JOBS)
PACKAGE = deploy/local/run image --binaries $(BUILD)/bin
# The tracked and new files that match the given patterns.
files = $$(git ls-files --cached --others --exclude-standard $(1))

.PHONY: bench images install dist manifests test-pods soak
.PHONY: up down demo build test lint format tools test-tools configure clean

build: configure
	@$(NINJA) programs

demo: build
	@deploy/local/run demo --binaries $(BUILD)/bin

up: build
	@deploy/local/run sandbox up --binaries $(BUILD)/bin

down:
	@deploy/local/run sandbox down

test: configure test-tools
	@$(NINJA) all
	ctest --test-dir $(BUILD) --output-on-failure --no-tests=error -j2

bench: build
	@$(NINJA) lockstep-load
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
	@$(PACKAGE) tarball dist

manifests: tools
	@$(PACKAGE) manifests dist/manifests $(HELM_FLAGS)

lint: configure
	clang-format --dry-run --Werror $(call files,'*.cc' '*.h')
	buf lint && buf format --diff --exit-code
	ruff check --quiet && ruff format --quiet --check
	mypy
	shellcheck $$(git grep -lI --untracked '^#!/usr/bin/env bash' -- ':!*.md')
	@$(NINJA) -k0 tidy

format: tools
	clang-format -i $(call files,'*.cc' '*.h')
	buf format --write && ruff format --quiet

tools:
	@scripts/install-tools environment.yml $(TOOLS)/env

test-tools:
	@scripts/install-tools tests/rabbitmq-3.10.yml $(TOOLS)/rabbitmq-3.10
	@scripts/install-tools tests/tools.yml $(TOOLS)/test

configure: tools
	@test -f $(BUILD)/build.ninja || cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING \
	  -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_COMPILER_LAUNCHER=$(TOOLS)/env/bin/ccache \
	  -DCMAKE_PREFIX_PATH=$(TOOLS)/env $(CMAKE_FLAGS)

clean:
	rm -rf $(BUILD)
