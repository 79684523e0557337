BUILD ?= build
LLVM_CONFIG ?= llvm-config-22
CUDA_HOME ?= /usr/local/cuda
OPTIMISE ?= -O2

LLVM_INCLUDE := $(shell $(LLVM_CONFIG) --includedir)
LLVM_LIBRARY := $(shell $(LLVM_CONFIG) --libdir)
LLVM_BINARY := $(shell $(LLVM_CONFIG) --bindir)
CPPFLAGS += -I. -D_GNU_SOURCE -isystem $(LLVM_INCLUDE) -isystem $(CUDA_HOME)/include
CFLAGS += -std=gnu17 $(OPTIMISE) -g1 -fopenmp -ffp-contract=off -fno-math-errno -Wall -Wextra -Werror -MMD -MP
LLVM_ARCHIVES = $(wildcard $(LLVM_LIBRARY)/libMLIR*.a) $(filter-out %Polly.a %PollyISL.a,\
	$(shell $(LLVM_CONFIG) --link-static --libfiles nvptx x86 passes orcjit frontendopenmp))
LINK = @echo link $@; $(CC) -B$(LLVM_BINARY) -fuse-ld=lld -Wl,--gc-sections -fopenmp $(LDFLAGS) -o $@ $^ \
	$(LLVM_ARCHIVES) -ljansson -lxxhash -lstdc++ -lz -lzstd -lm -ldl

objects = $(patsubst %.c,$(BUILD)/%.o,$(shell find $(1) -name '*.c' ! -name '*.gpu.c' 2>/dev/null))
LIBRARY_OBJECTS := $(call objects,base compiler launcher tuner reports)
CLI_OBJECTS := $(call objects,cli)
UNIT_OBJECTS := $(call objects,tests/unit)

SYSTEM_OBJECTS := $(call objects,tests/system) $(BUILD)/tests/unit/unit.o $(BUILD)/tests/unit/launcher/device_checks.o

all: $(BUILD)/strop

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	@$(CC) $(CPPFLAGS) $(CFLAGS) -c $< -o $@

# Files that EMBED_TEXT compiles in.
$(BUILD)/compiler/python/library.o: $(wildcard compiler/python/stand_ins/*.py)
$(BUILD)/compiler/frontend/prelude.o: compiler/frontend/prelude.py
$(BUILD)/reports/page.o: reports/page.css
$(BUILD)/tuner/runner/external_python.o: tuner/runner/call_reference.py

$(BUILD)/launcher/cuda/cuda.o: $(BUILD)/launcher/cuda/chores.ptx
$(BUILD)/launcher/cuda/cuda.o: CPPFLAGS += -DCHORES_PTX='"$(BUILD)/launcher/cuda/chores.ptx"'

$(BUILD)/%.ptx: %.gpu.c $(wildcard base/*.h launcher/*.h)
	@mkdir -p $(@D)
	@$(LLVM_BINARY)/clang --target=nvptx64-nvidia-cuda -march=sm_80 --cuda-feature=+ptx70 -ffreestanding \
		-I. -O2 -fno-unroll-loops -fno-jump-tables -ffp-contract=off -fno-math-errno -Wall -Wextra -Werror -S $< -o $@

$(BUILD)/library.a: $(LIBRARY_OBJECTS)
	@rm -f $@; ar rcsT $@ $^

$(BUILD)/strop: $(CLI_OBJECTS) $(BUILD)/library.a
	$(LINK)

$(BUILD)/unit-tests: $(UNIT_OBJECTS) $(BUILD)/library.a
	$(LINK) -lcmocka

$(BUILD)/system-tests: $(SYSTEM_OBJECTS) $(call objects,base launcher) | $(BUILD)/strop
	$(CC) -fopenmp $(LDFLAGS) -o $@ $^ -lcmocka -ljansson -lxxhash -lm -ldl

-include $(patsubst %.o,%.d,$(LIBRARY_OBJECTS) $(CLI_OBJECTS) $(UNIT_OBJECTS) $(SYSTEM_OBJECTS))
