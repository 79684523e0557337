// The part of a kernel image that a launch on a GPU reads: plain data, which exported C holds too.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// An integer known at launch: `factor`, times a parameter's value unless `parameter` is -1.
typedef struct {
    int64_t factor;
    int parameter;
    int second; // unless it is 0, parameter `second - 1` is a factor too
} LaunchTerm;

enum { MAX_TENSOR_MAP_RANK = 5 };

// The base of a map that spans all memory. It is not zero, which some drivers refuse.
enum { TENSOR_MAP_ORIGIN = 4096 };

// A TMA tensor map that the launcher encodes and passes by value, after the parameters and in this
// order. Axis 0 is the contiguous one. Elements are moved as bits; out of range reads as zero.
typedef struct {
    int base; // a pointer parameter, or -1 for TENSOR_MAP_ORIGIN
    int element_bytes;
    int rank;
    LaunchTerm extents[MAX_TENSOR_MAP_RANK]; // in elements
    LaunchTerm strides[MAX_TENSOR_MAP_RANK]; // in bytes; entry 0 is unused
    int box[MAX_TENSOR_MAP_RANK];            // what one TMA instruction moves
    int swizzle_bytes;                       // 0, 32, 64 or 128
    int data_type;                           // the driver's CUtensorMapDataType; 0 moves bits
} TensorMap;

// For `data_type`.
enum {
    TENSOR_MAP_INT32 = 3,
    TENSOR_MAP_INT64 = 5,
    TENSOR_MAP_FP16 = 6,
    TENSOR_MAP_FP32 = 7,
    TENSOR_MAP_BF16 = 9,
};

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

enum {
    LAUNCH_DEPENDENT = 1,   // may start before the kernel ahead of it in its stream has ended
    LAUNCH_COOPERATIVE = 2, // all blocks are resident at once, or else the launch fails
};

// The members mean what KernelImage's do, except that no count of threads or blocks is left zero.
typedef struct {
    int parameter_count;
    const TensorMap *tensor_maps;
    int tensor_map_count;
    const Passed *passed;
    int passed_count;
    unsigned block[3];
    unsigned blocks_per_program;
    int shared_bytes;
    bool is_persistent;
    bool is_paired;
    int programs_per_block;
    unsigned launch_flags;
} LaunchLayout;
