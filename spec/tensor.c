// Tensors among a spec's arguments: their layout, views and fills.
#include "base/hash.h"
#include "spec/details.h"

#include <math.h>
#include <string.h>

static const int64_t MAX_TENSOR_BYTES = (int64_t)1 << 38;
static const char DTYPE_NAMES[] = "fp16, bf16, fp32, fp64, fp8e4m3, fp8e5m2, int8, int16, int32, "
                                  "int64, uint8, uint16, uint32, uint64, bool";

static bool read_dtype(const Reader *reader, CaseDetails *details, const char *key,
                       const json_t *value, Template *template) {
    const char *text = json_string_value(value);
    *template = (Template){.key = key, .literal.kind = ARGUMENT_DTYPE};
    if (!text)
        return reader_expected(reader, key, "a dtype such as \"fp16\"", value);
    if (dtype_parse(text, &template->literal.dtype))
        return true;
    // Otherwise it comes from a variable or from another tensor.
    return template_read(reader, details, key, NULL, value, template) ||
           reader_unknown(reader, key, "dtype", text, DTYPE_NAMES);
}

static bool read_view(const Reader *reader, CaseDetails *details, const json_t *view,
                      TensorTemplate *tensor) {
    const char *key = reader_member(reader, tensor->key, "view");
    TRY(reader_object(reader, key, view, "of, offset"));
    const json_t *of = json_object_get(view, "of");
    if (!json_is_string(of))
        return reader_expected(reader, reader_member(reader, key, "of"),
                               "the name of another tensor", of);
    if (tensor->fill)
        return reader_fail(reader, key, "a view has no `fill`: it shares that of '%s'",
                           json_string_value(of));
    TRY(template_read(reader, details, reader_member(reader, key, "of"), NULL, of,
                      &tensor->view_of));
    return template_read(reader, details, reader_member(reader, key, "offset"), NULL,
                         json_object_get(view, "offset"), &tensor->view_offset);
}

static bool read_layout(const Reader *reader, CaseDetails *details, const json_t *value,
                        TensorTemplate *tensor) {
    const json_t *view = json_object_get(value, "view");
    const json_t *dtype = json_object_get(value, "dtype");
    const json_t *shape = json_object_get(value, "shape");
    const char *shape_key = reader_member(reader, tensor->key, "shape");
    TRY(!view || read_view(reader, details, view, tensor));
    if (dtype || !view)
        TRY(read_dtype(reader, details, reader_member(reader, tensor->key, "dtype"), dtype,
                       &tensor->dtype));
    if (!view && (!shape || json_is_null(shape)))
        return reader_expected(reader, shape_key, "a list such as [\"M\", 64]", shape);
    TRY(template_read(reader, details, shape_key, NULL, shape, &tensor->shape));
    TRY(template_read(reader, details, reader_member(reader, tensor->key, "strides"), NULL,
                      json_object_get(value, "strides"), &tensor->strides));
    tensor->storage = view ? -1 : details->storage_count++;
    tensor->reads = tensor->shape.reads | tensor->strides.reads | tensor->view_of.reads |
                    tensor->view_offset.reads;
    return true;
}

bool tensor_read(const Reader *reader, CaseDetails *details, const char *name, const json_t *value,
                 Template *template) {
    const char *key = template->key;
    TRY(reader_object(reader, key, value, "dtype, shape, strides, fill, view, role"));
    const json_t *role = json_object_get(value, "role");
    if (role && strcmp(json_get_string(value, "role"), "scratch") != 0)
        return reader_expected(reader, reader_member(reader, key, "role"), "\"scratch\"", role);
    TensorTemplate *tensor = ARENA_NEW(reader->arena, TensorTemplate);
    *tensor = (TensorTemplate){
        .key = key, .name = name, .fill = json_object_get(value, "fill"), .scratch = role != NULL};
    TRY(read_layout(reader, details, value, tensor));
    if (tensor->dtype.reads || (tensor->reads && !tensor->scratch))
        return reader_fail(reader, key,
                           "depends on a tunable, but all configs are compared on the same "
                           "tensors; only the shape of one with \"role\": \"scratch\" may vary");
    LIST_PUSH(reader->arena, &details->tensors, tensor);
    *template =
        (Template){.kind = TEMPLATE_TENSOR, .key = key, .reads = tensor->reads, .tensor = tensor};
    return true;
}

static bool evaluate_dtype(const Reader *reader, const Template *template, Arguments scope,
                           DType *dtype) {
    Argument value;
    TRY(template_evaluate(reader, template, scope, &value));
    if (value.kind == ARGUMENT_DTYPE)
        *dtype = value.dtype;
    else if (template->key && !(value.kind == ARGUMENT_STRING && dtype_parse(value.string, dtype)))
        return reader_unknown(reader, template->key, "dtype", literal_format(reader->arena, &value),
                              DTYPE_NAMES);
    return true;
}

// Every product that strop will form from the sides and strides fits after this.
static bool check_size(const Reader *reader, const char *key, const Tensor *tensor) {
    double elements = 1, span = 1;
    for (int axis = 0; axis < tensor->rank; axis++) {
        elements *= fmax((double)tensor->shape[axis], 1);
        span += fmax((double)tensor->shape[axis] - 1, 0) * fabs((double)tensor->strides[axis]);
    }
    double bytes = fmax(elements, span) * dtype_bytes(tensor->dtype);
    return bytes <= (double)MAX_TENSOR_BYTES ||
           reader_fail(reader, key, "expected at most %lld GiB, found %.4g GiB",
                       (long long)(MAX_TENSOR_BYTES >> 30), bytes / 0x1p30);
}

static bool evaluate_layout(const Reader *reader, const TensorTemplate *template, Arguments scope,
                            Tensor *tensor) {
    Argument shape, strides;
    TRY(template_evaluate(reader, &template->shape, scope, &shape));
    TRY(template_evaluate(reader, &template->strides, scope, &strides));
    if (shape.kind != ARGUMENT_NONE || template->storage >= 0) {
        *tensor =
            (Tensor){.dtype = tensor->dtype, .storage = tensor->storage, .offset = tensor->offset};
        tensor->rank = value_to_integers(reader, template->shape.key, &shape, 0, tensor->shape,
                                         MAX_TENSOR_RANK);
        TRY(tensor->rank >= 0 && check_size(reader, template->key, tensor));
        int64_t stride = 1;
        for (int axis = tensor->rank - 1; axis >= 0; axis--) {
            tensor->strides[axis] = stride;
            stride *= tensor->shape[axis] ? tensor->shape[axis] : 1;
        }
    }
    if (strides.kind != ARGUMENT_NONE) {
        int count = value_to_integers(reader, template->strides.key, &strides, -MAX_TENSOR_BYTES,
                                      tensor->strides, MAX_TENSOR_RANK);
        TRY(count >= 0);
        if (count != tensor->rank)
            return reader_fail(reader, template->strides.key,
                               "expected %d strides, one for each dimension, found %d",
                               tensor->rank, count);
    }
    return check_size(reader, template->key, tensor);
}

void tensor_reach(const Tensor *tensor, int64_t *start, int64_t *end) {
    int64_t below = 0, above = 1;
    bool empty = false;
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t last = tensor->shape[axis] ? (tensor->shape[axis] - 1) * tensor->strides[axis] : 0;
        *(last < 0 ? &below : &above) += last;
        empty |= tensor->shape[axis] == 0;
    }
    *start = tensor->offset + (empty ? 0 : below * dtype_bytes(tensor->dtype));
    *end = tensor->offset + (empty ? 0 : above * dtype_bytes(tensor->dtype));
}

static bool evaluate_view_offset(const Reader *reader, const Template *template, Arguments scope,
                                 Tensor *tensor) {
    Argument value;
    int64_t elements = 0;
    TRY(template_evaluate(reader, template, scope, &value));
    TRY(value.kind == ARGUMENT_NONE || value_to_integer(reader, template->key, &value, &elements));
    if (elements < -MAX_TENSOR_BYTES || elements > MAX_TENSOR_BYTES)
        return reader_fail(reader, template->key, "lies outside the viewed tensor");
    tensor->offset += elements * dtype_bytes(tensor->dtype);
    return tensor->offset % dtype_bytes(tensor->dtype) == 0 ||
           reader_fail(reader, template->key, "leaves the view misaligned for its dtype");
}

bool tensor_evaluate(const Reader *reader, const TensorTemplate *template, Arguments scope,
                     Argument *value) {
    Tensor *tensor = ARENA_NEW(reader->arena, Tensor);
    tensor->storage = template->storage;
    if (template->storage < 0) {
        TRY(template_evaluate(reader, &template->view_of, scope, value));
        if (value->kind != ARGUMENT_TENSOR)
            return reader_fail(reader, template->view_of.key,
                               "expected the name of another tensor");
        *tensor = *value->tensor;
    }
    TRY(evaluate_dtype(reader, &template->dtype, scope, &tensor->dtype));
    TRY(evaluate_layout(reader, template, scope, tensor));
    *value = (Argument){.kind = ARGUMENT_TENSOR, .tensor = tensor};
    if (template->storage < 0)
        return evaluate_view_offset(reader, &template->view_offset, scope, tensor);
    int64_t start = 0, end = 0;
    tensor_reach(tensor, &start, &end);
    tensor->offset = -start; // negative strides reach back
    return true;
}

static bool evaluate_constant(const Reader *reader, CaseDetails *details, const char *key,
                              const json_t *json, Argument *value) {
    Template template;
    TRY(template_read(reader, details, key, NULL, json, &template));
    if (template.reads)
        return reader_fail(reader, key,
                           "depends on a tunable, but all configs get the same inputs");
    return template_evaluate(reader, &template,
                             (Arguments){details->scope.items, details->scope.count}, value);
}

// Wide enough for every dtype's lowest value and for one past its highest.
static bool value_to_wide(const Reader *reader, const char *key, const Argument *value,
                          __int128 *wide) {
    int64_t integer = 0;
    if (value->kind == ARGUMENT_FLOAT && value->real >= 0x1p63 && value->real <= 0x1p64)
        *wide = (__int128)value->real;
    else if (value->kind == ARGUMENT_INTEGER && value->is_unsigned)
        *wide = (uint64_t)value->integer;
    else if (value_to_integer(reader, key, value, &integer))
        *wide = integer;
    else
        return false;
    return true;
}

static bool check_held(const Reader *reader, const char *key, DType dtype, double value) {
    return dtype_holds(dtype, value) ||
           reader_fail(reader, key, "expected a value that %s holds, found %g", dtype_name(dtype),
                       value);
}

static bool make_integers(const Reader *reader, const char *key, const Argument *bounds,
                          CaseStorage *storage) {
    __int128 low = 0, high = 0;
    TRY(value_to_wide(reader, key, &bounds[0], &low));
    TRY(value_to_wide(reader, key, &bounds[1], &high));
    if (low >= high)
        return reader_fail(reader, key, "expected low < high, since high is excluded");
    DType dtype = dtype_is_float(storage->dtype) ? DTYPE_INT64 : storage->dtype;
    __int128 count = (__int128)1 << dtype_bits(dtype);
    __int128 least = dtype_is_signed(dtype) ? -count / 2 : 0;
    if (low < least || high > least + count)
        return reader_fail(reader, key, "expected a range within [%.0f, %.0f], which %s holds",
                           (double)least, (double)(least + count), dtype_name(dtype));
    TRY(!dtype_is_float(storage->dtype) ||
        (check_held(reader, key, storage->dtype, (double)low) &&
         check_held(reader, key, storage->dtype, (double)(high - 1))));
    storage->fill.kind = FILL_INTEGERS;
    storage->fill.first = (int64_t)low;
    storage->fill.span = (uint64_t)(high - low);
    return true;
}

static bool make_uniform(const Reader *reader, const char *key, const Argument *bounds,
                         CaseStorage *storage) {
    Fill *fill = &storage->fill;
    fill->kind = FILL_UNIFORM;
    TRY(value_to_number(reader, key, &bounds[0], &fill->low));
    TRY(value_to_number(reader, key, &bounds[1], &fill->high));
    if (!(fill->low <= fill->high && isfinite(fill->high - fill->low)))
        return reader_fail(reader, key, "expected finite bounds with low <= high");
    bool whole = !dtype_is_float(storage->dtype);
    return check_held(reader, key, storage->dtype, whole ? trunc(fill->low) : fill->low) &&
           check_held(reader, key, storage->dtype,
                      whole ? trunc(nextafter(fill->high, fill->low)) : fill->high);
}

static bool make_constant(const Reader *reader, const char *key, const Argument *value,
                          CaseStorage *storage) {
    double number = 0;
    TRY(value_to_number(reader, key, value, &number));
    storage->fill = (Fill){.bits = dtype_from_double(storage->dtype, number)};
    if (dtype_is_float(storage->dtype))
        return check_held(reader, key, storage->dtype, number);
    if (dtype_to_double(storage->dtype, storage->fill.bits) != number)
        return reader_fail(reader, key, "expected a value that %s holds, found %g",
                           dtype_name(storage->dtype), number);
    if (value->kind == ARGUMENT_INTEGER)
        storage->fill.bits = dtype_from_integer(storage->dtype, value->integer);
    return true;
}

static bool read_fill_object(const Reader *reader, CaseDetails *details, const char *key,
                             const json_t *fill, CaseStorage *storage) {
    TRY(reader_object(reader, key, fill, "uniform, integers, constant, file, repeat, program"));
    if (json_object_size(fill) != 1)
        return reader_expected(reader, key,
                               "exactly one of uniform, integers, constant, file and repeat", fill);
    const char *kind = json_object_iter_key(json_object_iter((json_t *)fill));
    const json_t *json = json_object_get(fill, kind);
    key = reader_member(reader, key, kind);
    storage->repeats_file = strcmp(kind, "repeat") == 0;
    if (strcmp(kind, "file") == 0 || storage->repeats_file)
        return reader_path(reader, key, json, &storage->file);
    if (strcmp(kind, "program") == 0) {
        storage->file = json_string_value(json);
        storage->in_program = true;
        return storage->file || reader_expected(reader, key, "a storage of a program", json);
    }
    Argument value = {0};
    TRY(evaluate_constant(reader, details, key, json, &value));
    if (strcmp(kind, "constant") == 0)
        return make_constant(reader, key, &value, storage);
    if (value.kind != ARGUMENT_TUPLE || value.item_count != 2)
        return reader_expected(reader, key, "[low, high]", json);
    return strcmp(kind, "integers") == 0 ? make_integers(reader, key, value.items, storage)
                                         : make_uniform(reader, key, value.items, storage);
}

bool fill_read(const Reader *reader, CaseDetails *details, const TensorTemplate *tensor,
               uint64_t seed, CaseStorage *storage) {
    // Small enough to be valid as most indices and lengths, varied enough to expose a wrong config.
    enum { DEFAULT_INTEGERS = 8 };
    const char *key = reader_member(reader, tensor->key, "fill");
    const char *word = json_string_value(tensor->fill);
    // Seeded by name, so that adding a tensor leaves the others' values alone.
    Fill *fill = &storage->fill;
    storage->fill_is_default = !tensor->fill;
    fill->seed = hash_string(hash_integer((Hash){0}, (int64_t)seed), tensor->name).low;
    if (!tensor->fill && !dtype_is_float(storage->dtype)) {
        fill->kind = FILL_INTEGERS;
        fill->span = storage->dtype == DTYPE_BOOL ? 2 : DEFAULT_INTEGERS;
    } else if (!tensor->fill || (word && strcmp(word, "normal") == 0)) {
        fill->kind = FILL_NORMAL;
    } else if (word && (strcmp(word, "zeros") == 0 || strcmp(word, "ones") == 0)) {
        *fill = (Fill){.bits = dtype_from_double(storage->dtype, *word == 'o')};
    } else if (word) {
        return reader_unknown(reader, key, "fill", word, "normal, zeros, ones");
    } else {
        return read_fill_object(reader, details, key, tensor->fill, storage);
    }
    return true;
}
