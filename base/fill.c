#include "base/fill.h"

#include "base/fill_formula.h"

enum { CHUNK_ELEMENTS = 1 << 16 };

uint64_t fill_element(const Fill *fill, DType dtype, uint64_t index) {
    return fill_formula(fill, fill->kind, dtype, index);
}

INLINE void fill_run(Fill fill, FillKind kind, DType dtype, uint64_t start, size_t count,
                     void *data) {
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        number_store(data, number_bytes(dtype), i, fill_formula(&fill, kind, dtype, start + i));
}

INLINE void fill_typed(const Fill *fill, DType dtype, uint64_t start, size_t count, void *data) {
    if (fill->kind == FILL_CONSTANT)
        fill_run(*fill, FILL_CONSTANT, dtype, start, count, data);
    else if (fill->kind == FILL_NORMAL && number_kind(dtype) == DTYPE_KIND_FLOAT)
        fill_run(*fill, FILL_NORMAL, dtype, start, count, data);
    else
        fill_run(*fill, fill->kind, dtype, start, count, data);
}

#ifdef __x86_64__
__attribute__((target_clones("arch=x86-64-v4", "default")))
#endif
static void fill_chunk(const Fill *fill, DType dtype, uint64_t start, size_t count, void *data) {
#define X(name, ...)           \
    if (dtype == DTYPE_##name) \
        fill_typed(fill, DTYPE_##name, start, count, data);
    DTYPES(X)
#undef X
}

void fill_elements(const Fill *fill, DType dtype, uint64_t start, size_t count, void *data) {
    size_t bytes = (size_t)dtype_bytes(dtype);
#pragma omp parallel for if (count > CHUNK_ELEMENTS)
    for (size_t done = 0; done < count; done += CHUNK_ELEMENTS) {
        size_t length = count - done < CHUNK_ELEMENTS ? count - done : CHUNK_ELEMENTS;
        fill_chunk(fill, dtype, start + done, length, (char *)data + done * bytes);
    }
}
