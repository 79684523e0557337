// The kernel image: a binary and all that is needed to launch it. The compiler and the launcher
// meet only here.
#pragma once

#include "base/arena.h"
#include "base/argument.h"
#include "base/error.h"
#include "base/launch_layout.h"
#include "base/stream.h"

enum { IMAGE_FORMAT = 1 };

enum { EFFECT_READ = 1, EFFECT_WRITE = 2, EFFECT_ATOMIC = 4 };

enum { LARGEST_DIVISOR = 16 };

// A value passed at launch. Constexprs, None and integers specialised to 1 are compiled in.
typedef struct {
    const char *name; // a path for `arguments_resolve`
    DType dtype;      // of the value, or of what it points to
    bool pointer;
    int divisor;       // precondition: divides the integer, or the address in bytes; at least 1
    bool non_negative; // precondition, for an integer
    unsigned effects;  // EFFECT_ flags, for a pointer
    bool was_one;      // in the arguments that it was built for; no precondition, and not stored
} Parameter;

typedef enum { BINARY_CUBIN, BINARY_PTX, BINARY_HOST_OBJECT } BinaryKind;

// A variable of the module, such as a `__constant__` array, which gets a tensor's contents.
typedef struct {
    int parameter; // a pointer that bears the variable's name
    size_t bytes;
} KernelVariable;

typedef struct KernelImage {
    const char *entry;        // the symbol to launch
    const char *architecture; // "sm_90", or the host processor's name
    BinaryKind binary_kind;
    const void *binary; // PTX is followed by a NUL that `binary_bytes` does not count
    size_t binary_bytes;
    Parameter *parameters;
    int parameter_count;
    TensorMap *tensor_maps;
    int tensor_map_count;
    int threads;          // per program
    int shared_bytes;     // dynamic shared memory
    size_t scratch_bytes; // host only: working memory per thread, aligned to 64 bytes
    int registers;        // per thread; 0 when unknown
    int spill_bytes;
    const char *assembler_warning; // of lost performance, in ptxas's words; NULL or "" for none
    // Launched as a 1D grid of at most as many blocks as the SMs hold at once. The grid's three
    // sides are passed as 32-bit parameters after the tensor maps.
    bool is_persistent;
    bool is_paired; // that grid is made of clusters of two blocks, so its length is even
    // If not 0, it divides the grid's first side, and the grid is passed as for a persistent
    // kernel.
    int programs_per_block;
    unsigned launch_flags; // LAUNCH_DEPENDENT and LAUNCH_COOPERATIVE
    unsigned schedules; // a bit for each other BuildOptions.schedule that may give different code
    // For the binaries of other compilers; zero in strop's own.
    Passed *passed; // the whole parameter list, instead of the order above
    int passed_count;
    int block_y, block_z;   // the block's other sides, which `threads` includes
    int blocks_per_program; // multiplies the grid's first side
    size_t workspace_bytes;
    KernelVariable *variables;
    int variable_count;
    // For an operation of several launches: the images of its other steps, which have none.
    struct KernelImage *later;
    int later_count;
} KernelImage;

// Step 0 is the image itself.
const KernelImage *image_step(const KernelImage *image, int step);
// It points into the image.
LaunchLayout image_launch_layout(const KernelImage *image);
// The step with the most registers, whose figures stand for the operation.
const KernelImage *image_heaviest_step(const KernelImage *image);

// Of the first step that has one; else NULL.
const char *image_assembler_warning(const KernelImage *image);
// Whether any step has a tensor map that spans all memory, which a driver may refuse.
bool image_maps_all_memory(const KernelImage *image);

// The entry point of a host object. Runs one program; `values` holds each parameter's bits or
// address. Returns 0, or 1 after a failed device_assert.
typedef int (*HostEntry)(const uint64_t *values, const int32_t program[3], const int32_t grid[3],
                         void *scratch);

// The stored form is versioned and checksummed. Decoding copies everything into the arena.
void image_encode(const KernelImage *image, Text *out);
MUST_CHECK bool image_decode(Arena *arena, const void *data, size_t bytes, KernelImage *image,
                             Error *error);
// For a file that holds images among other things.
void image_transfer(Stream *stream, void *record);

// Fills `values` with each parameter's bits or address, and checks the preconditions.
// `storages[i]` is the address of storage i.
MUST_CHECK bool parameters_bind(const Parameter *parameters, int count, Arguments arguments,
                                const uint64_t *storages, uint64_t *values, Error *error);
