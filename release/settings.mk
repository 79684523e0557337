# How `make RELEASE=PROCESSOR` differs: it builds against glibc 2.28 with what release/setup fetched,
# and links in all that an old system lacks. It runs on Debian 12 for x86-64.
TOOLS := $(abspath $(BUILD))/tools
TRIPLE := $(RELEASE)-conda-linux-gnu
export DEBIAN_ROOT := $(TOOLS)/debian
DEBIAN_LIBRARY := $(DEBIAN_ROOT)/usr/lib/$(RELEASE)-linux-gnu

CC := $(TOOLS)/conda/bin/$(TRIPLE)-gcc -B$(DEBIAN_LIBRARY)
LLVM_INCLUDE := $(DEBIAN_ROOT)/usr/lib/llvm-22/include $(DEBIAN_ROOT)/usr/include
LLVM_LIBRARY := $(DEBIAN_ROOT)/usr/lib/llvm-22/lib
LLVM_NEEDS := $(BUILD)/release/newer_glibc.o -l:libstdc++.a -l:libz.a -l:libzstd.a
LDFLAGS += -static-libgcc -Wl,--build-id -pthread -lrt

$(BUILD)/strop $(BUILD)/unit-tests $(BUILD)/cpu-matmul: | $(BUILD)/release/newer_glibc.o

# The order in which a call's arguments are evaluated is the order of the instructions that they
# emit. GCC's depends on the processor; Clang's does not, so every release writes the same PTX.
$(BUILD)/compiler/nvidia/%.o $(BUILD)/compiler/mlir/%.o $(BUILD)/compiler/frontend/%.o \
$(BUILD)/compiler/passes/%.o $(BUILD)/compiler/ir/%.o $(BUILD)/compiler/bounds/%.o: \
	CC := $(LLVM_BINARY)/clang --target=$(TRIPLE) --sysroot=$(TOOLS)/conda/$(TRIPLE)/sysroot
