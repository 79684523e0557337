# `make help` lists the targets; docs/building.md and docs/contributing.md explain them.
# RELEASE=x86_64 or aarch64 builds for any Linux with that processor; see release/settings.mk.
BUILD ?= build$(if $(RELEASE),/release/$(RELEASE))
PROCESSOR := $(or $(RELEASE),$(shell uname -m))
LLVM_CONFIG ?= llvm-config-22
CUDA_HOME ?= /usr/local/cuda
OPTIMISE ?= -O2
XZ_LEVEL ?= 6
PREFIX ?= /usr/local
export LLVM_CONFIG CUDA_HOME

# Recursive builds use every core, unless the caller chose.
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
MAKEFLAGS += --no-print-directory --no-builtin-rules
.DELETE_ON_ERROR:
.PHONY: all help setup demo test programs sanitize bench dist install uninstall format \
	wheel wheel-programs release test-release test-install test-slurm test-peers check-format lint lint-python clean

all: $(BUILD)/strop $(BUILD)/libstrop-python.so ## build the command

help: ## list these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14

# ---- Compiling

LLVM_INCLUDE := $(shell $(LLVM_CONFIG) --includedir 2>/dev/null)
LLVM_LIBRARY := $(shell $(LLVM_CONFIG) --libdir 2>/dev/null)
LLVM_BINARY := $(shell $(LLVM_CONFIG) --bindir 2>/dev/null)

ifdef RELEASE
include release/settings.mk
endif

# Floating-point operations are never fused: fills and references must give the same bits anywhere.
EXACT := -ffp-contract=off -fno-math-errno
SIGNED_CHAR := $(if $(filter aarch64,$(PROCESSOR)),-fsigned-char)
WARNINGS := -Wall -Wextra -Werror
INCLUDES := -I. -D_GNU_SOURCE $(addprefix -isystem ,$(LLVM_INCLUDE) $(CUDA_HOME)/include)
COMPILE = $(CC) $(INCLUDES) $(CPPFLAGS) -std=gnu17 $(OPTIMISE) -g1 -fopenmp $(EXACT) $(WARNINGS) \
	$(SIGNED_CHAR) -MMD -MP $(SANITIZE) $(CFLAGS)
GPU_FLAGS := --target=nvptx64-nvidia-cuda -march=sm_80 --cuda-feature=+ptx70 -ffreestanding -I. \
	-O2 -fno-unroll-loops -fno-jump-tables $(EXACT) $(WARNINGS)

sources = $(sort $(shell find $(1) -name '*.c' ! -name '*.gpu.c' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/%.o,$(call sources,$(1)))
shared_objects = $(patsubst %.c,$(BUILD)/shared/%.o,$(call sources,$(1)))

# The compiler does not report the files that EMBED_TEXT compiles in. The last line notes them, and
# their checksum is among the flags, or ccache would give back an object with their old text.
embedded = $(shell sed -n 's|^EMBED_TEXT(.*, "\(.*\)");|\1|p' $<)
embedded_flag = $(if $(embedded),-DEMBEDDED=$(firstword $(shell cat $(embedded) | cksum)))
define compile
@mkdir -p $(@D)
@$(COMPILE) $(1) $(embedded_flag) -c $< -o $@
@sed -n 's|^EMBED_TEXT(.*, "\(.*\)");|$@: \1\n\1:|p' $< >> $(@:.o=.d)
endef

$(BUILD)/%.o: %.c | $(BUILD)/ready
	$(call compile)

$(BUILD)/shared/%.o: %.c | $(BUILD)/ready
	$(call compile,-fPIC -fvisibility=hidden -ffunction-sections -fdata-sections)

$(BUILD)/ready:
	@scripts/setup --check
	@$(if $(RELEASE),release/setup $(RELEASE) $(TOOLS))
	@mkdir -p $(@D) && touch $@

UTILITY_KERNELS := $(BUILD)/launcher/cuda/utility_kernels.ptx
UTILITY_KERNEL_USERS := $(BUILD)/launcher/cuda/cuda.o $(BUILD)/shared/launcher/cuda/cuda.o
$(UTILITY_KERNEL_USERS): $(UTILITY_KERNELS)
$(UTILITY_KERNEL_USERS): INCLUDES += -DUTILITY_KERNELS_PTX='"$(UTILITY_KERNELS)"'

$(BUILD)/%.ptx: %.gpu.c | $(BUILD)/ready
	@mkdir -p $(@D)
	@$(LLVM_BINARY)/clang $(GPU_FLAGS) -MMD -MP -S $< -o $@

OTHER_BUILDS := $(foreach folder,sanitized release tools wheels,-path '$(BUILD)/$(folder)' -prune -o)
-include $(shell find $(BUILD) $(OTHER_BUILDS) -name '*.d' -print 2>/dev/null)

# ---- Linking

VERSION := $(shell sed -n 's/.*STROP_VERSION "\(.*\)"/\1/p' base/version.h)
SONAME := libstrop.so.0

LLVM_PARTS := nvptx $(PROCESSOR:x86_64=x86) passes orcjit frontendopenmp
LLVM_ARCHIVES = $(wildcard $(LLVM_LIBRARY)/libMLIR*.a) $(addprefix $(LLVM_LIBRARY)/,\
	$(filter-out %Polly.a %PollyISL.a,$(shell $(LLVM_CONFIG) --link-static --libnames $(LLVM_PARTS))))
LLVM_NEEDS ?= -lstdc++ -lz -lzstd
WITH_LLVM = $(LLVM_ARCHIVES) $(LLVM_NEEDS)

# The tarball keeps the libraries that a bare system lacks in lib/, beside the programs.
define link
@echo link $@
@$(CC) -B$(LLVM_BINARY) -fuse-ld=lld -fopenmp $(SANITIZE) -Wl,--gc-sections,--as-needed \
	-Wl,-rpath,'$$ORIGIN/lib' $(LDFLAGS) -o $@ $^ $(1) -ljansson -lxxhash -lm -ldl
endef

define archive
@rm -f $@ && $(AR) rcsT $@ $^
endef

ROOMS := base launcher compiler spec results builder checker runner tuner reports export

$(BUILD)/library.a: $(call objects,$(ROOMS))
	$(archive)

# What needs no LLVM.
$(BUILD)/launcher.a: $(call objects,base launcher)
	$(archive)

$(BUILD)/shared/launcher.a: $(call shared_objects,base launcher)
	$(archive)

$(BUILD)/strop: $(call objects,cli) $(BUILD)/library.a
	$(call link,$(WITH_LLVM))

$(BUILD)/unit-tests: $(call objects,tests/unit python/native/object.c) $(BUILD)/library.a
	$(call link,$(WITH_LLVM) -lcmocka)

$(BUILD)/system-tests: $(call objects,tests/system tests/unit/unit.c tests/unit/launcher/device_checks.c) \
		$(BUILD)/launcher.a | $(BUILD)/strop $(BUILD)/libstrop.so $(BUILD)/libstrop-python.so
	$(call link,-lcmocka)

# The tests' stand-ins for NVIDIA's libraries: a current driver, and one from before tensor maps.
STAND_INS := $(BUILD)/stand-in.so $(BUILD)/stand-in-11.so
STAND_IN_OBJECTS := $(call shared_objects,tests/stand_in tests/emulator base/arena.c base/error.c base/dtype.c)
$(BUILD)/unit-tests $(BUILD)/system-tests: | $(STAND_INS)

$(BUILD)/stand-in.so: $(STAND_IN_OBJECTS)
	$(call link,-shared)

$(BUILD)/stand-in-11.so: $(filter-out %/tensor_maps.o,$(STAND_IN_OBJECTS))
	$(call link,-shared)

$(BUILD)/libstrop.so: $(call shared_objects,launcher/library) $(BUILD)/shared/launcher.a
	$(call link,-shared -Xlinker -soname=$(SONAME))
	@ln -sf libstrop.so $(BUILD)/$(SONAME)

# What the Python package launches with. Of the compiler it takes only what generated code calls.
$(BUILD)/libstrop-python.so: $(call shared_objects,python/native compiler/cpu/runtime.c compiler/ir/library.c) \
		$(BUILD)/shared/launcher.a
	$(call link,-shared -z defs)

$(BUILD)/utility-kernels: $(call objects,bench/device/utility_kernels.c) $(BUILD)/launcher.a
	$(link)

$(BUILD)/search-replay: $(call objects,bench/search) $(BUILD)/library.a
	$(link)

$(BUILD)/cpu-matmul: $(call objects,bench/cpu/matmul.c) $(BUILD)/library.a
	$(call link,$(WITH_LLVM))

$(BUILD)/libstrop-bridge.so: $(call shared_objects,bench/bridge.c) $(BUILD)/shared/launcher.a
	$(call link,-shared)

TESTS := $(BUILD)/unit-tests $(BUILD)/system-tests
BENCHMARKS := $(addprefix $(BUILD)/,utility-kernels search-replay libstrop-bridge.so)
SHIPPED := $(BUILD)/strop $(BUILD)/libstrop.so $(BUILD)/libstrop-python.so $(BUILD)/system-tests $(STAND_INS) $(BENCHMARKS)

# ---- Using

setup: ## install what the build and the tests need (Debian 12)
	@scripts/setup

demo: setup ## set up, build, and tune a matmul
	@$(MAKE) $(JOBS) all
	@scripts/demo $(BUILD)/strop

programs: $(TESTS) $(SHIPPED) $(BUILD)/cpu-matmul

test: setup ## set up, build, and run the tests
	@$(MAKE) $(JOBS) programs
	@scripts/run-tests $(TESTS)

test-slurm: ## install Slurm, start one on loopback, and test strop submit there
	@scripts/setup --slurm
	@$(MAKE) $(JOBS) all
	@tests/slurm/run $(BUILD)/strop

sanitize: ## run the unit tests and many end-to-end ones under ASan and UBSan
	@$(MAKE) $(JOBS) BUILD=$(BUILD)/sanitized OPTIMISE=-O1 $(TESTS:$(BUILD)/%=$(BUILD)/sanitized/%) \
		SANITIZE='-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer'
	@scripts/run-sanitized $(BUILD)/sanitized

bench: $(BUILD)/strop $(BENCHMARKS) $(BUILD)/cpu-matmul ## build the programs of bench/

dist: $(SHIPPED) ## pack a relocatable tarball; XZ_LEVEL=0 packs quickly
	@CC='$(CC)' scripts/dist $(BUILD) strop-$(VERSION)-linux-$(PROCESSOR) $(XZ_LEVEL) $^

wheel: ## build the Python wheel into build/
	@BUILD=$(BUILD) python3 -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir $(BUILD) .

# Run by python/packaging/hook.py.
wheel-programs: $(BUILD)/strop $(BUILD)/libstrop-python.so
	@rm -rf '$(DESTDIR)/bin' && CC='$(CC)' scripts/gather '$(DESTDIR)/bin' '$(DESTDIR)/licences' $^

PROCESSORS ?= x86_64 aarch64

release: ## build manylinux_2_28 wheels and tarballs for PROCESSORS, into build/release
	@for each in $(PROCESSORS); do $(MAKE) $(JOBS) RELEASE=$$each dist && $(MAKE) RELEASE=$$each wheel || exit; done

test-release: release ## audit them, and run them on glibc 2.28, under qemu for another processor
	@scripts/setup --release
	@for each in $(PROCESSORS); do $(MAKE) $(JOBS) RELEASE=$$each build/release/$$each/unit-tests || exit; done
	@release/check $(VERSION) $(PROCESSORS)

test-install: wheel ## install the wheel and the git URL into fresh environments, and tune there
	@python/packaging/check $(BUILD)/strop-$(VERSION)-*.whl

TRITONS ?= 3.2.0 3.4.0 3.6.0 newest

test-peers: $(BUILD)/system-tests ## run the tests that need PyTorch, vLLM, SGLang or Triton, for each of TRITONS
	@scripts/test-peers $(BUILD) $(TRITONS)

INSTALLED := bin/strop include/strop.h lib/$(SONAME) lib/libstrop.so lib/pkgconfig/strop.pc lib/strop
ROOT = $(DESTDIR)$(PREFIX)

install: $(BUILD)/strop $(BUILD)/libstrop.so $(BUILD)/libstrop-python.so ## install the command and the library (PREFIX, DESTDIR)
	install -Ds $(BUILD)/strop '$(ROOT)/bin/strop'
	install -Dsm 644 $(BUILD)/libstrop.so '$(ROOT)/lib/$(SONAME)'
	ln -sf $(SONAME) '$(ROOT)/lib/libstrop.so'
	install -Dm 644 launcher/library/strop.h '$(ROOT)/include/strop.h'
	sed 's|@PREFIX@|$(PREFIX)|; s|@VERSION@|$(VERSION)|' launcher/library/strop.pc.in > $(BUILD)/strop.pc
	install -Dm 644 $(BUILD)/strop.pc '$(ROOT)/lib/pkgconfig/strop.pc'
	find python/strop -name '*.py' -exec install -Dm 644 {} '$(ROOT)/lib/strop/{}' ';'
	install -Dsm 644 $(BUILD)/libstrop-python.so '$(ROOT)/lib/strop/build/libstrop-python.so'
	ln -sf ../../../bin/strop '$(ROOT)/lib/strop/build/strop'

uninstall: ## remove them
	rm -rf $(patsubst %,'$(ROOT)/%',$(INSTALLED))

clean: ## remove what was built, but not the wheels
	rm -rf $(filter-out $(BUILD)/wheels,$(wildcard $(BUILD)/*))

# ---- Checking. FILES narrows each check.

FILES ?= $(shell find $(ROOMS) bench cli kernels python release tests -name '*.[ch]')

# Programs that are built against code that strop writes.
OUTSIDE := bench/export/% tests/data/%

format: ## format the C sources
	@$(LLVM_BINARY)/clang-format -i $(FILES)

check-format: ## check their format
	@$(LLVM_BINARY)/clang-format --dry-run -Werror $(FILES)

lint: ## run clang-tidy, and check that includes point one way
	@scripts/check-includes $(FILES)
	@$(MAKE) $(JOBS) --keep-going --output-sync $(patsubst %,tidy/%,$(filter-out $(OUTSIDE),$(filter %.c,$(FILES))))

LINTERS := $(BUILD)/wheels/linters

$(LINTERS)/bin/ruff:
	@echo "Installing ruff and mypy into $(LINTERS)"
	@PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check \
		--upgrade --target $(LINTERS) ruff==0.17.8 mypy==2.5.0

lint-python: $(LINTERS)/bin/ruff ## run ruff and mypy
	@$< format --check --quiet && $< check --quiet && PYTHONPATH=$(LINTERS) python3 -m mypy

tidy/%.gpu.c:
	@$(LLVM_BINARY)/clang-tidy --quiet $*.gpu.c -- $(GPU_FLAGS)

tidy/%.c:
	@$(LLVM_BINARY)/clang-tidy --quiet $*.c -- $(INCLUDES) -DUTILITY_KERNELS_PTX='""' -std=gnu17 -fopenmp \
		-fno-caret-diagnostics
