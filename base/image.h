// The kernel image: a binary and all that is needed to launch it. The compiler and the launcher
// meet only here.
#pragma once

#include "base/arena.h"
#include "base/argument.h"
#include "base/error.h"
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
} Parameter;

typedef enum { BINARY_CUBIN, BINARY_PTX, BINARY_HOST_OBJECT } BinaryKind;

// An integer known at launch: `factor`, times a parameter's value unless `parameter` is -1.
typedef struct {
    int64_t factor;
    int parameter;
} LaunchTerm;

enum { MAX_TENSOR_MAP_RANK = 5 };

// The base of a map that spans all memory. It is not zero, which some drivers refuse.
enum { TENSOR_MAP_ORIGIN = 4096 };

// A tensor map that the launcher encodes and passes by value, after the parameters and in this
// order. Axis 0 is the contiguous one. Elements are moved as bits; out of range reads as zero.
typedef struct {
    int base; // a pointer parameter, or -1 for TENSOR_MAP_ORIGIN
    int element_bytes;
    int rank;
    LaunchTerm extents[MAX_TENSOR_MAP_RANK]; // in elements
    LaunchTerm strides[MAX_TENSOR_MAP_RANK]; // in bytes; entry 0 is unused
    int box[MAX_TENSOR_MAP_RANK];
    int swizzle_bytes; // 0, 32, 64 or 128
    int data_type;     // the driver's CUtensorMapDataType; 0 moves bits
} TensorMap;

// What another compiler's kernel takes at one place of its parameter list.
typedef enum {
    PASS_PARAMETER,  // `value` says which
    PASS_TENSOR_MAP, // likewise
    PASS_CONSTANT,   // `value` holds its bits
    PASS_WORKSPACE,  // the address of `workspace_bytes` for each block
} PassKind;

typedef struct {
    PassKind kind;
    int64_t value;
} Passed;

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
    // Launched as one row of at most as many blocks as the device holds at once. The grid's three
    // sides are passed as 32-bit parameters after the tensor maps.
    bool is_persistent;
    bool is_paired;     // the row is made of clusters of two blocks, so its length is even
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
// The three sides of a block.
void image_block(const KernelImage *image, unsigned block[3]);
// The step with the most registers, whose figures stand for the operation.
const KernelImage *image_heaviest_step(const KernelImage *image);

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
