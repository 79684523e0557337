// Where Kernel Tuner's reading of a problem differs from the schema's, as with `ProblemSize`, its
// own is followed, since the published problems were written for it.
#include "spec/t1.h"

#include "spec/details.h"

#include <string.h>

// A problem brings no reference, and configs may sum in different orders.
static const double DEFAULT_TOLERANCE = 1e-3;

static const char *const AXES[] = {"X", "Y", "Z"};

typedef struct {
    const Reader *reader;
    const json_t *kernel; // its KernelSpecification
    json_t *spec;
    LIST(Argument) names; // what a size may read: ProblemSize, and each tunable's list of values
    int64_t shared_bytes;
    const char **warning;
} Conversion;

bool t1_is_problem(const json_t *root) {
    return json_object_get(root, "ConfigurationSpace") ||
           json_object_get(root, "KernelSpecification");
}

static bool is(const json_t *object, const char *key, const char *word) {
    return strcmp(json_get_string(object, key), word) == 0;
}

static bool get_string(const Reader *reader, const char *key, const json_t *object,
                       const char *name, const char **text) {
    *text = json_get_string(object, name);
    return **text || reader_expected(reader, reader_member(reader, key, name), "a string",
                                     json_object_get(object, name));
}

static json_t *part(const Conversion *conversion, const char *name) {
    return json_object_get(conversion->spec, name);
}

// A number or an expression, as an expression.
static const char *text_of(const Conversion *conversion, const json_t *value) {
    return json_is_string(value) ? json_string_value(value)
                                 : json_line(conversion->reader->arena, value);
}

static bool evaluate(const Conversion *conversion, const char *key, const char *text,
                     Argument *value) {
    const Reader *reader = conversion->reader;
    const PyExpression *expression = py_expression_parse(reader->arena, text, reader->error);
    Arguments scope = {conversion->names.items, conversion->names.count};
    return (expression &&
            py_expression_evaluate(expression, scope, reader->arena, value, reader->error)) ||
           fail_within(reader->error, "%s", key);
}

// ---- The space

static bool convert_tunable(Conversion *conversion, const char *key, const json_t *tunable) {
    const Reader *reader = conversion->reader;
    const char *name = NULL;
    const json_t *written = json_object_get(tunable, "Values");
    const char *values_key = reader_member(reader, key, "Values");
    TRY(get_string(reader, key, tunable, "Name", &name));
    if (!written)
        return reader_expected(reader, values_key, "a list such as \"[1, 2]\"", NULL);
    Argument values = {0};
    TRY(evaluate(conversion, values_key,
                 arena_format(reader->arena, "tuple(%s)", text_of(conversion, written)), &values));
    values.name = name;
    LIST_PUSH(reader->arena, &conversion->names, values);
    json_object_set_new(part(conversion, "space"), name, literal_to_json(&values));
    json_object_set_new(part(conversion, "defines"), name, json_string(name));
    if (json_object_get(tunable, "Default"))
        json_object_set(json_object_get(part(conversion, "reference"), "config"), name,
                        json_object_get(tunable, "Default"));
    return true;
}

// 1, 1.0 and True are one value to Python.
static bool same_value(const Argument *left, const Argument *right) {
    double numbers[2];
    for (int i = 0; i < 2; i++) {
        const Argument *value = i ? right : left;
        if (value->kind != ARGUMENT_INTEGER && value->kind != ARGUMENT_BOOL &&
            value->kind != ARGUMENT_FLOAT)
            return literal_equal(left, right);
        numbers[i] = value->kind == ARGUMENT_FLOAT ? value->real : (double)value->integer;
    }
    return numbers[0] == numbers[1];
}

// Why the Default values, with the first value of a tunable that has none, are no config of the
// problem; NULL if they are one.
static const char *find_flaw(const Conversion *conversion, const json_t *defaults) {
    Arena *arena = conversion->reader->arena;
    Error ignored;
    Conversion trial = {.reader = &(Reader){arena, conversion->reader->folder, &ignored}};
    for (int i = 0; i < conversion->names.count; i++) {
        const Argument *values = &conversion->names.items[i];
        const json_t *written = json_object_get(defaults, values->name);
        Argument wanted = {0};
        int at = 0;
        if (written && reader_literal(trial.reader, "Default", written, &wanted))
            while (at < values->item_count && !same_value(&values->items[at], &wanted))
                at++;
        if (at == values->item_count)
            return arena_format(arena, "that of %s is not among its Values", values->name);
        LIST_PUSH(arena, &trial.names, values->items[at]);
        trial.names.items[i].name = values->name;
    }
    const json_t *conditions = json_object_get(conversion->spec, "where");
    for (size_t i = 0; i < json_array_size(conditions); i++) {
        const char *condition = json_string_value(json_array_get(conditions, i));
        Argument holds = {0};
        if (!evaluate(&trial, "Conditions", arena_format(arena, "bool(%s)", condition), &holds) ||
            !holds.integer)
            return arena_format(arena, "they break the condition `%s`", condition);
    }
    return NULL;
}

static void settle_defaults(Conversion *conversion) {
    json_t *defaults = json_object_get(part(conversion, "reference"), "config");
    const char *flaw = json_object_size(defaults) ? find_flaw(conversion, defaults) : NULL;
    if (flaw) {
        *conversion->warning = arena_format(
            conversion->reader->arena,
            "the Default values are no valid config (%s), so the first valid one stands for them",
            flaw);
        json_object_clear(defaults);
    }
    if (json_object_size(defaults))
        json_object_set_new(conversion->spec, "default", json_copy(defaults));
}

static bool convert_space(Conversion *conversion, const json_t *space) {
    static const char key[] = "ConfigurationSpace.TuningParameters";
    const Reader *reader = conversion->reader;
    const json_t *tunables = json_object_get(space, "TuningParameters");
    const json_t *conditions = json_object_get(space, "Conditions");
    if (!json_is_array(tunables))
        return reader_expected(reader, key, "a list", tunables);
    for (size_t i = 0; i < json_array_size(tunables); i++)
        TRY(convert_tunable(conversion, reader_item(reader, key, i), json_array_get(tunables, i)));
    for (size_t i = 0; i < json_array_size(conditions); i++) {
        const char *condition = NULL;
        TRY(get_string(reader, reader_item(reader, "ConfigurationSpace.Conditions", i),
                       json_array_get(conditions, i), "Expression", &condition));
        json_array_append_new(part(conversion, "where"), json_string(condition));
    }
    settle_defaults(conversion);
    return true;
}

// ---- The launch

static const char *side_of(const Conversion *conversion, const char *name, int axis) {
    const json_t *side = json_object_get(json_object_get(conversion->kernel, name), AXES[axis]);
    return arena_format(conversion->reader->arena, "int(%s)",
                        side ? text_of(conversion, side) : "1");
}

static const char *grid_side(const Conversion *conversion, int axis, const char *block_side) {
    Arena *arena = conversion->reader->arena;
    const json_t *problem = json_object_get(conversion->kernel, "ProblemSize");
    const char *global = side_of(conversion, "GlobalSize", axis);
    if (!problem)
        return is(conversion->kernel, "GlobalSizeType", "OpenCL")
                   ? arena_format(arena, "cdiv(%s, %s)", global, block_side)
                   : global;
    const json_t *size = json_is_array(problem) ? json_array_get(problem, (size_t)axis)
                         : axis                 ? NULL
                                                : problem;
    const json_t *divisors =
        json_object_get(conversion->kernel, arena_format(arena, "GridDiv%s", AXES[axis]));
    Text divisor = {.arena = arena};
    for (size_t i = 0; i < json_array_size(divisors); i++)
        text_format(&divisor, "%sint(%s)", i ? " * " : "",
                    text_of(conversion, json_array_get(divisors, i)));
    return arena_format(arena, "cdiv(int(%s), %s)", size ? text_of(conversion, size) : "1",
                        divisor.length ? divisor.data : block_side);
}

static void convert_launch(const Conversion *conversion) {
    Arena *arena = conversion->reader->arena;
    json_t *defines = part(conversion, "defines");
    for (int axis = 0; axis < 3; axis++) {
        const char *block = side_of(conversion, "LocalSize", axis);
        const char *grid = grid_side(conversion, axis, block);
        json_array_append_new(part(conversion, "block"), json_string(block));
        json_array_append_new(part(conversion, "grid"), json_string(grid));
        json_object_update_missing_new(
            defines, json_pack("{s:s, s:s}", arena_format(arena, "block_size_%c", 'x' + axis),
                               block, arena_format(arena, "grid_size_%c", 'x' + axis), grid));
    }
    json_object_set_new(defines, "kernel_tuner", json_integer(1));
    json_object_set_new(conversion->spec, "shared_bytes", json_integer(conversion->shared_bytes));
}

// ---- The arguments

// "float4" is four of fp32.
static bool read_type(const Reader *reader, const char *key, const json_t *argument, DType *dtype,
                      int64_t *width) {
    static const struct {
        const char *name;
        DType dtype;
    } floats[] = {{"half", DTYPE_FP16}, {"float", DTYPE_FP32}, {"double", DTYPE_FP64}};
    const char *type = NULL;
    TRY(get_string(reader, key, argument, "Type", &type));
    for (int i = 0; i < COUNT_OF(floats); i++) {
        for (*width = 1; *width <= 16; *width *= 2) {
            *dtype = floats[i].dtype;
            const char *wide = arena_format(reader->arena, "%s%d", floats[i].name, (int)*width);
            if (strcmp(type, *width == 1 ? floats[i].name : wide) == 0)
                return true;
        }
    }
    *width = 1;
    return dtype_parse(type, dtype) ||
           reader_fail(reader, reader_member(reader, key, "Type"),
                       "expected a type of number, such as float, float4 or int32, found '%s'",
                       type);
}

static bool read_size(const Conversion *conversion, const char *key, const json_t *argument,
                      int64_t *size) {
    const json_t *written = json_object_get(argument, "Size");
    key = reader_member(conversion->reader, key, "Size");
    *size = 1;
    if (!written)
        return is(argument, "MemoryType", "Symbol") ||
               reader_expected(conversion->reader, key, "a number or an expression", NULL);
    Argument value = {0};
    const char *text =
        arena_format(conversion->reader->arena, "int(%s)", text_of(conversion, written));
    return evaluate(conversion, key, text, &value) &&
           value_to_integers(conversion->reader, key, &value, 0, size, 1) >= 0 &&
           (*size < 1LL << 40 || reader_fail(conversion->reader, key, "is too large"));
}

static bool convert_vector(Conversion *conversion, const char *key, const json_t *argument,
                           const char *name) {
    const Reader *reader = conversion->reader;
    DType dtype = DTYPE_FP32;
    int64_t width = 0, size = 0;
    TRY(read_type(reader, key, argument, &dtype, &width) &&
        read_size(conversion, key, argument, &size));
    if (is(argument, "MemoryType", "Local")) {
        conversion->shared_bytes += size * width * dtype_bytes(dtype);
        return true;
    }
    json_t *tensor =
        json_pack("{s:s, s:[I]}", "dtype", dtype_name(dtype), "shape", (json_int_t)size * width);
    json_object_set_new(part(conversion, "args"), name, tensor);
    if (dtype_is_float(dtype))
        json_object_set_new(
            part(conversion, "tolerance"), name,
            json_pack("{s:f, s:f}", "rtol", DEFAULT_TOLERANCE, "atol", DEFAULT_TOLERANCE));
    if (is(argument, "FillType", "Random"))
        return true;
    if (json_object_get(argument, "FillType") && !is(argument, "FillType", "Constant"))
        return reader_expected(reader, reader_member(reader, key, "FillType"), "Constant or Random",
                               json_object_get(argument, "FillType"));
    json_object_set_new(tensor, "fill",
                        json_pack("{s:f}", "constant", json_get_number(argument, "FillValue")));
    return true;
}

static bool convert_argument(Conversion *conversion, size_t index, const json_t *argument) {
    const Reader *reader = conversion->reader;
    const char *key = reader_item(reader, "KernelSpecification.Arguments", index);
    const char *name = *json_get_string(argument, "Name")
                           ? json_get_string(argument, "Name")
                           : arena_format(reader->arena, "argument_%zu", index);
    bool is_symbol = is(argument, "MemoryType", "Symbol");
    if (is_symbol || is(argument, "MemType", "Constant"))
        json_array_append_new(part(conversion, "variables"), json_string(name));
    if (!is_symbol && !is(argument, "MemoryType", "Local"))
        json_array_append_new(part(conversion, "parameters"), json_string(name));
    if (!is(argument, "MemoryType", "Scalar"))
        return convert_vector(conversion, key, argument, name);
    json_t *value = json_object_get(argument, "FillValue");
    if (!json_is_number(value))
        return reader_expected(reader, reader_member(reader, key, "FillValue"), "a number", value);
    json_object_set(part(conversion, "args"), name, value);
    return true;
}

static void convert_thresholds(const Conversion *conversion) {
    const json_t *references = json_object_get(conversion->kernel, "ReferenceArguments");
    for (size_t i = 0; i < json_array_size(references); i++) {
        const json_t *reference = json_array_get(references, i);
        json_t *threshold = json_object_get(reference, "ValidationThreshold");
        bool relative = is(reference, "ValidationMethod", "SideBySideRelativeComparison");
        if (threshold)
            json_object_set_new(part(conversion, "tolerance"),
                                json_get_string(reference, "TargetName"),
                                json_pack("{s:O}", relative ? "rtol" : "atol", threshold));
    }
}

static bool convert_kernel(Conversion *conversion) {
    static const char key[] = "KernelSpecification";
    const Reader *reader = conversion->reader;
    const json_t *kernel = conversion->kernel;
    if (!is(kernel, "Language", "CUDA"))
        return reader_expected(reader, reader_member(reader, key, "Language"), "\"CUDA\"",
                               json_object_get(kernel, "Language"));
    const char *file = NULL, *function = NULL;
    TRY(get_string(reader, key, kernel, "KernelFile", &file) &&
        get_string(reader, key, kernel, "KernelName", &function));
    const char *above = path_join(reader->arena, "..", file);
    if (!file_exists(path_join(reader->arena, reader->folder, file)) &&
        file_exists(path_join(reader->arena, reader->folder, above)))
        file = above;
    json_object_set_new(conversion->spec, "kernel", json_sprintf("%s:%s", file, function));
    if (json_object_get(kernel, "CompilerOptions"))
        json_object_set(conversion->spec, "options", json_object_get(kernel, "CompilerOptions"));
    return cuda_names_kernel(conversion->spec) ||
           reader_fail(reader, reader_member(reader, key, "KernelFile"),
                       "expected a .cu file, found '%s'", file);
}

static bool convert(Conversion *conversion, const json_t *problem) {
    const Reader *reader = conversion->reader;
    TRY(convert_kernel(conversion) &&
        convert_space(conversion, json_object_get(problem, "ConfigurationSpace")));
    Argument size = {0};
    const json_t *written = json_object_get(conversion->kernel, "ProblemSize");
    TRY(!written || reader_literal(reader, "KernelSpecification.ProblemSize", written, &size));
    size.name = "ProblemSize";
    LIST_PUSH(reader->arena, &conversion->names, size);
    const json_t *arguments = json_object_get(conversion->kernel, "Arguments");
    for (size_t i = 0; i < json_array_size(arguments); i++)
        TRY(convert_argument(conversion, i, json_array_get(arguments, i)));
    convert_launch(conversion);
    convert_thresholds(conversion);
    const char *const own_keys[] = {"reference", "tolerance", "flops", "bytes"};
    for (int i = 0; i < COUNT_OF(own_keys); i++)
        if (json_object_get(problem, own_keys[i]))
            json_object_set(conversion->spec, own_keys[i], json_object_get(problem, own_keys[i]));
    return true;
}

json_t *t1_to_spec(const Reader *reader, const json_t *problem, const char **warning) {
    Conversion conversion = {.reader = reader,
                             .warning = warning,
                             .kernel = json_object_get(problem, "KernelSpecification")};
    conversion.shared_bytes = json_get_integer(conversion.kernel, "SharedMemory");
    conversion.spec = json_pack("{s:{}, s:[], s:[], s:[], s:[], s:{}, s:{}, s:[], s:{s:{}}, s:{}}",
                                "args", "parameters", "variables", "grid", "block", "defines",
                                "space", "where", "reference", "config", "tolerance");
    if (convert(&conversion, problem))
        return conversion.spec;
    json_decref(conversion.spec);
    return NULL;
}
