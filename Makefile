# A front for CMake. Each target first installs what it lacks; see scripts/setup.sh.

PREFIX ?= /usr/local
BUILD ?= build
JOBS ?= $(shell nproc)
export SONDE_CACHE := $(abspath $(or $(SONDE_CACHE),.cache))
PYTHON := $(SONDE_CACHE)/venv/bin/python
export SONDE_BUILD := $(abspath $(BUILD))
export CCACHE_DIR ?= $(SONDE_CACHE)/ccache
export CCACHE_DEPEND := 1
# Packages are installed without bytecode, so Python must be allowed to keep what it compiles.
unexport PYTHONDONTWRITEBYTECODE
MAKEFLAGS += --no-print-directory

# $(call compile,CMAKE OPTIONS)
compile = cmake -S . -B $(BUILD) --log-level=WARNING -DCMAKE_TARGET_MESSAGES=OFF $(1) >/dev/null && \
	cmake --build $(BUILD) --parallel $(JOBS) -- --silent

# $(call compile_sanitized,SANITIZERS,FOLDER,TARGET). Each line of progress would cost a process.
compile_sanitized = cmake -S . -B $(2) -DSONDE_TESTS=ON -DSONDE_SANITIZE=$(1) \
	-DCMAKE_C_FLAGS_RELWITHDEBINFO=-g1 -DCMAKE_RULE_MESSAGES=OFF >/dev/null && \
	cmake --build $(2) --parallel $(JOBS) --target $(3) >/dev/null
comma := ,

# $(call pytest,MARKER and,HOW TO SHARE THEM OUT): first side by side, and then those that need the
# machine to themselves.
pytest = $(PYTHON) -m pytest -m '$(1) $(wanted) and not alone' -n $(JOBS) --maxprocesses 8 --dist $(2); \
	first=$$?; $(PYTHON) -m pytest -m '$(1) $(wanted) and alone' && exit $$first
wanted := not vllm $(if $(CI),and not more_cases)
# The fixtures of a heavy file take up to minutes, so only one worker should make them.
by_file := loadfile --no-loadscope-reorder

.PHONY: all demo test test-all test-sanitized fuzz deb bench lint format install clean \
	test-programs test-heavy test-whole test-software test-vllm test-gpu
.NOTPARALLEL:

all:
	@scripts/setup.sh build
	@$(call compile,)

demo:
	@scripts/demo.sh

# With SANITIZED=1, the end-to-end tests run a `sonde` that is built with ASan and UBSan. From where
# it is put, it finds the ordinary probes.
test-programs:
	@scripts/setup.sh test
	@$(call compile,-DSONDE_TESTS=ON)
ifdef SANITIZED
	@$(call compile_sanitized,address$(comma)undefined,$(BUILD)/address,sonde-cli)
	@install -D $(BUILD)/address/bin/sonde $(BUILD)/sanitized/sonde
endif

test: test-programs
	cd $(BUILD) && ctest --parallel $(JOBS) --output-on-failure
	$(call pytest,not heavy and,worksteal)

test-all: test-sanitized test-whole

# Without address randomisation, which older ThreadSanitizers cannot cope with on newer kernels.
# It is spared the slow tests that run on one thread: those that try every fault in turn take it minutes.
test-sanitized:
	@scripts/setup.sh test
	@set -e; for kinds in address,undefined thread; do \
		folder=$(BUILD)/$${kinds%,*}; \
		$(call compile_sanitized,$$kinds,$$folder,units) || exit; \
		[ $$kinds != thread ] || spared='-E test_(damage|failures|nonsense|ratio|tensor)'; \
		(cd $$folder && setarch -R ctest --parallel $(JOBS) --output-on-failure $$spared); \
	done

fuzz:
	@scripts/fuzz.sh $(or $(SECONDS),60) $(ONLY)

# The trained model is made first, or each of pytest's workers would make it.
test-software:
	@scripts/setup.sh test-all
	@MODEL= scripts/model.sh >/dev/null

test-heavy: test-software test-programs
	$(call pytest,heavy and,$(by_file))

# Both `test` and `test-heavy`, in two runs of pytest where those take four.
test-whole: test-software test-programs
	cd $(BUILD) && ctest --parallel $(JOBS) --output-on-failure
	$(call pytest,,$(by_file))

# It takes minutes and 4 GB of its own, so `test-all` and CI leave it out.
test-vllm: all
	@scripts/setup.sh vllm
	$(PYTHON) -m pytest -m vllm tests/e2e/test_vllm.py

test-gpu:
	@scripts/setup.sh cupti
	@$(MAKE) test-programs
	@scripts/test_gpu.sh

bench:
	@scripts/setup.sh bench
	@$(call compile,-DSONDE_BENCHMARKS=ON)
	$(PYTHON) benchmarks/run.py $(ONLY)

lint:
	@scripts/lint.sh

format:
	@scripts/lint.sh --fix

install: all
	cmake --install $(BUILD) --prefix "$(PREFIX)"

deb: all
	@scripts/setup.sh deb
	cd $(BUILD) && cpack

clean:
	rm -rf $(BUILD)
