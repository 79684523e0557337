#include "base/npy.h"

#include "base/file.h"
#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_BYTES = 6, HEADER_ALIGNMENT = 64 };
static const size_t MAX_FILE_BYTES = (size_t)1 << 38;

static const char *const CODES[DTYPE_COUNT] = {
    [DTYPE_BOOL] = "b1",   [DTYPE_INT8] = "i1",  [DTYPE_INT16] = "i2",  [DTYPE_INT32] = "i4",
    [DTYPE_INT64] = "i8",  [DTYPE_UINT8] = "u1", [DTYPE_UINT16] = "u2", [DTYPE_UINT32] = "u4",
    [DTYPE_UINT64] = "u8", [DTYPE_FP16] = "f2",  [DTYPE_FP32] = "f4",   [DTYPE_FP64] = "f8",
};

// Steps through a tensor's elements in C order.
typedef struct {
    const Tensor *tensor;
    int64_t index[MAX_TENSOR_RANK];
    int64_t element;
} Walk;

static int64_t walk_next(Walk *walk) {
    const Tensor *tensor = walk->tensor;
    int64_t byte = tensor->offset + walk->element * dtype_bytes(tensor->dtype);
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        walk->element += tensor->strides[axis];
        if (++walk->index[axis] < tensor->shape[axis])
            break;
        walk->element -= tensor->strides[axis] * tensor->shape[axis];
        walk->index[axis] = 0;
    }
    return byte;
}

static const char *format_shape(Arena *arena, int rank, const int64_t *shape) {
    Text text = {.arena = arena};
    for (int axis = 0; axis < rank; axis++)
        text_format(&text, "%s%lld", axis ? ", " : "", (long long)shape[axis]);
    return arena_format(arena, "(%s%s)", text_string(&text), rank == 1 ? "," : "");
}

// The header is a Python dict; returns where a key's value starts, or "".
static const char *find_value(const char *header, const char *key) {
    const char *at = strstr(header, key);
    at = at ? strchr(at, ':') : NULL;
    return at ? at + 1 + strspn(at + 1, " ") : "";
}

static bool parse_dtype(const char *value, DType *dtype, bool *swapped, Error *error) {
    if (*value == '\'' || *value == '"') {
        *swapped = value[1] == '>';
        const char *code = value + 1 + (value[1] && strchr("<>|=", value[1]));
        for (*dtype = 0; *dtype < DTYPE_COUNT; ++*dtype)
            if (CODES[*dtype] && strncmp(code, CODES[*dtype], 2) == 0 && code[2] == *value)
                return true;
    }
    return fail(error, ERROR_INPUT,
                "expected an array of bools, integers or floats, found the dtype %.*s "
                "(save bf16 and fp8 as float32)",
                (int)strnlen(value, strcspn(value, ",}")), value);
}

static bool parse_shape(const char *at, NpyArray *array, Error *error) {
    if (*at++ != '(')
        return fail(error, ERROR_INPUT, "the header has no shape");
    int64_t product = 1; // of the sides that are not 0, so that no partial product overflows
    bool empty = false;
    while (isdigit((unsigned char)*(at += strspn(at, " ,L")))) {
        if (array->rank == MAX_TENSOR_RANK)
            return fail(error, ERROR_INPUT, "expected at most %d dimensions", MAX_TENSOR_RANK);
        char *end = NULL;
        int64_t side = array->shape[array->rank++] = strtoll(at, &end, 10);
        empty |= side == 0;
        if (side &&
            (__builtin_mul_overflow(product, side, &product) || (size_t)product > MAX_FILE_BYTES))
            return fail(error, ERROR_INPUT, "the shape is too large");
        at = end;
    }
    array->count = empty ? 0 : product;
    return *at == ')' || fail(error, ERROR_INPUT, "the header's shape is malformed");
}

static const void *normalise(Arena *arena, const NpyArray *array, const char *data, bool fortran,
                             bool swapped) {
    Tensor stored = {.dtype = array->dtype, .rank = array->rank};
    int64_t stride = 1;
    for (int i = 0; i < array->rank; i++) {
        int axis = fortran ? i : array->rank - 1 - i;
        stored.shape[axis] = array->shape[axis];
        stored.strides[axis] = stride;
        stride *= array->shape[axis];
    }
    int size = dtype_bytes(array->dtype);
    char *copy = arena_allocate(arena, (size_t)(array->count * size));
    Walk walk = {.tensor = &stored};
    for (int64_t i = 0; i < array->count; i++) {
        const char *element = data + walk_next(&walk);
        for (int byte = 0; byte < size; byte++)
            copy[i * size + byte] = element[swapped ? size - 1 - byte : byte];
    }
    return copy;
}

bool npy_parse(Arena *arena, const void *data, size_t bytes, NpyArray *array, Error *error) {
    const char *file = data;
    *array = (NpyArray){0};
    if (bytes < MAGIC_BYTES + 6 || memcmp(file, MAGIC, MAGIC_BYTES) != 0)
        return fail(error, ERROR_INPUT, "expected a .npy file, as numpy.save writes it");
    int version = (unsigned char)file[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return fail(error, ERROR_INPUT, "expected .npy version 1, 2 or 3, found %d", version);
    size_t width = version == 1 ? 2 : 4, start = MAGIC_BYTES + 2 + width, length = 0;
    memcpy(&length, file + MAGIC_BYTES + 2, width);
    if (length > bytes - start)
        return fail(error, ERROR_INPUT, "the header is cut short");
    const char *header = arena_substring(arena, file + start, length);
    bool swapped = false;
    TRY(parse_dtype(find_value(header, "descr"), &array->dtype, &swapped, error));
    TRY(parse_shape(find_value(header, "shape"), array, error));
    size_t needed = (size_t)array->count * (size_t)dtype_bytes(array->dtype);
    if (needed > bytes - start - length)
        return fail(error, ERROR_INPUT, "expected %zu bytes of data, found %zu", needed,
                    bytes - start - length);
    bool fortran = strncmp(find_value(header, "fortran_order"), "True", 4) == 0;
    const char *elements = file + start + length;
    array->data =
        fortran || swapped ? normalise(arena, array, elements, fortran, swapped) : elements;
    return true;
}

bool npy_read(Arena *arena, const char *path, NpyArray *array, Error *error) {
    size_t bytes = 0;
    const char *data = file_read(arena, path, MAX_FILE_BYTES, &bytes, error);
    return data && (npy_parse(arena, data, bytes, array, error) || fail_within(error, "%s", path));
}

static bool shapes_agree(const NpyArray *array, const Tensor *tensor) {
    for (int i = 0, j = 0;; i++, j++) {
        while (i < array->rank && array->shape[i] == 1)
            i++;
        while (j < tensor->rank && tensor->shape[j] == 1)
            j++;
        if (i == array->rank || j == tensor->rank)
            return i == array->rank && j == tensor->rank;
        if (array->shape[i] != tensor->shape[j])
            return false;
    }
}

static void convert(DType from, const char *source, DType to, char *destination) {
    uint64_t bits = 0;
    memcpy(&bits, source, (size_t)dtype_bytes(from));
    if (from != to && !dtype_is_float(from) && !dtype_is_float(to) && to != DTYPE_BOOL)
        bits = dtype_from_integer(to, dtype_to_integer(from, bits));
    else if (from != to)
        bits = dtype_from_double(to, dtype_to_double(from, bits));
    memcpy(destination, &bits, (size_t)dtype_bytes(to));
}

// Elements a fixed number of bytes apart.
typedef struct {
    DType dtype;
    char *first;
    int64_t step;
} Row;

// Captured tensors are mostly bf16, saved as the float32 whose upper half it is.
static void narrow_to_bf16(Row from, Row to, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint16_t halves[2];
        memcpy(halves, from.first + i * from.step, sizeof halves);
        if (halves[0])
            convert(from.dtype, from.first + i * from.step, to.dtype, to.first + i * to.step);
        else
            memcpy(to.first + i * to.step, &halves[1], sizeof halves[1]);
    }
}

static void convert_row(Row from, Row to, int64_t count) {
    if (from.dtype == to.dtype && from.step == to.step && to.step == dtype_bytes(to.dtype))
        memcpy(to.first, from.first, (size_t)(count * to.step));
    else if (from.dtype == DTYPE_FP32 && to.dtype == DTYPE_BF16)
        narrow_to_bf16(from, to, count);
    else
        for (int64_t i = 0; i < count; i++)
            convert(from.dtype, from.first + i * from.step, to.dtype, to.first + i * to.step);
}

// Between a tensor and `count` elements in C order.
static void transfer(const Tensor *tensor, char *storage, DType dtype, char *flat, int64_t count,
                     bool reads) {
    Tensor rows = *tensor;
    rows.rank -= tensor->rank > 0;
    int64_t length = tensor->rank ? tensor->shape[rows.rank] : 1;
    Row stored = {tensor->dtype, storage, tensor->strides[rows.rank] * dtype_bytes(tensor->dtype)};
    Row listed = {dtype, flat, dtype_bytes(dtype)};
    Walk walk = {.tensor = &rows};
    for (int64_t done = 0; done < count; done += length, listed.first += length * listed.step) {
        stored.first = storage + walk_next(&walk);
        convert_row(reads ? listed : stored, reads ? stored : listed, length);
    }
}

static bool fits(DType from, uint64_t bits, DType to, bool is_output) {
    if (!dtype_is_float(from) && !dtype_is_float(to) && to != DTYPE_BOOL) {
        int64_t value = dtype_to_integer(from, bits);
        return dtype_to_integer(to, dtype_from_integer(to, value)) == value &&
               (value >= 0 || dtype_is_signed(from) == dtype_is_signed(to));
    }
    double value = dtype_to_double(from, bits);
    return dtype_holds(to, is_output ? trunc(value) : value);
}

static bool check_values(const char *path, const NpyArray *array, DType to, bool is_output,
                         Error *error) {
    DType from = array->dtype;
    bool widens = dtype_is_float(to) && dtype_bits(to) > dtype_bits(from);
    if (from == to || widens || (is_output && (dtype_is_float(to) || to == DTYPE_BOOL)))
        return true;
    size_t size = (size_t)dtype_bytes(from);
    for (int64_t i = 0; i < array->count; i++) {
        uint64_t bits = 0;
        memcpy(&bits, (const char *)array->data + (size_t)i * size, size);
        if (!fits(from, bits, to, is_output))
            return fail(error, ERROR_INPUT, "%s: element %lld is %.17g, which %s does not hold",
                        path, (long long)i, dtype_to_double(from, bits), dtype_name(to));
    }
    return true;
}

static bool read_tensor(const char *path, const Tensor *tensor, void *storage, bool is_output,
                        Error *error) {
    Arena arena = {0};
    NpyArray array = {0};
    bool ok = npy_read(&arena, path, &array, error);
    if (ok && !shapes_agree(&array, tensor))
        ok = fail(error, ERROR_INPUT, "%s: expected the shape %s, found %s", path,
                  format_shape(&arena, tensor->rank, tensor->shape),
                  format_shape(&arena, array.rank, array.shape));
    ok = ok && check_values(path, &array, tensor->dtype, is_output, error);
    if (ok)
        transfer(tensor, storage, array.dtype, (char *)array.data, array.count, true);
    arena_release(&arena);
    return ok;
}

bool npy_read_tensor(const char *path, const Tensor *tensor, void *storage, Error *error) {
    return read_tensor(path, tensor, storage, false, error);
}

bool npy_read_output(const char *path, const Tensor *tensor, void *storage, Error *error) {
    return read_tensor(path, tensor, storage, true, error);
}

// Which of the array's elements stands at `index`, both in C order.
static int64_t repeated_index(const NpyArray *array, const Tensor *tensor, int64_t index) {
    if (array->rank != tensor->rank)
        return index % array->count;
    int64_t source = 0, stride = 1;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        source += index % tensor->shape[axis] % array->shape[axis] * stride;
        index /= tensor->shape[axis];
        stride *= array->shape[axis];
    }
    return source;
}

bool npy_read_repeated(const char *path, const Tensor *tensor, void *storage, Error *error) {
    Arena arena = {0};
    NpyArray array = {0};
    bool ok = npy_read(&arena, path, &array, error) &&
              (array.count || fail(error, ERROR_INPUT, "%s: has no elements to repeat", path)) &&
              check_values(path, &array, tensor->dtype, false, error);
    if (ok) {
        int64_t size = dtype_bytes(array.dtype), count = 1;
        for (int axis = 0; axis < tensor->rank; axis++)
            count *= tensor->shape[axis];
        char *flat = ARENA_ARRAY(&arena, char, count *size);
        for (int64_t i = 0; i < count; i++)
            memcpy(flat + i * size,
                   (const char *)array.data + repeated_index(&array, tensor, i) * size,
                   (size_t)size);
        transfer(tensor, storage, array.dtype, flat, count, true);
    }
    arena_release(&arena);
    return ok;
}

bool npy_write_tensor(const char *path, const Tensor *tensor, const void *storage, Error *error) {
    Arena arena = {0};
    DType dtype = CODES[tensor->dtype] ? tensor->dtype : DTYPE_FP32;
    size_t size = (size_t)dtype_bytes(dtype), count = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        count *= (size_t)tensor->shape[axis];
    const char *header = arena_format(
        &arena, "{'descr': '%c%s', 'fortran_order': False, 'shape': %s, }", size == 1 ? '|' : '<',
        CODES[dtype], format_shape(&arena, tensor->rank, tensor->shape));
    size_t prefix = MAGIC_BYTES + 4;
    size_t start =
        (prefix + strlen(header) + HEADER_ALIGNMENT) / HEADER_ALIGNMENT * HEADER_ALIGNMENT;
    char *file = arena_allocate(&arena, start + count * size);
    memcpy(file, MAGIC, MAGIC_BYTES);
    memcpy(file + MAGIC_BYTES, (uint16_t[]){1, (uint16_t)(start - prefix)}, 4);
    memset(file + prefix, ' ', start - prefix);
    memcpy(file + prefix, header, strnlen(header, start - prefix));
    file[start - 1] = '\n';
    transfer(tensor, (char *)storage, dtype, file + start, (int64_t)count, false);
    bool ok = file_write(path, file, start + count * size, error);
    arena_release(&arena);
    return ok;
}
