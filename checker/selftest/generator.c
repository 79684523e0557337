#include "checker/selftest/generator.h"

#include "checker/selftest/grammar.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// C leaves the order of a call's arguments open, so no call here has two that draw random numbers.

static const char PROLOGUE[] = "import triton\n"
                               "import triton.language as tl\n"
                               "from triton.language.extra import libdevice\n"
                               "\n\n"
                               "@triton.jit\n"
                               "def larger(a, b):\n"
                               "    return tl.where(a > b, a, b)\n"
                               "\n\n"
                               "@triton.jit\n"
                               "def compose(scale, shift, next_scale, next_shift):\n"
                               "    return scale * next_scale, shift * next_scale + next_shift\n"
                               "\n\n"
                               "@triton.jit\n";

enum { LINE_BYTES = 1024 };

int pick(Generator *self, int count) {
    return random_below(&self->random, count);
}

bool chance(Generator *self, int percent) {
    return pick(self, 100) < percent;
}

const char *new_name(Generator *self, const char *prefix) {
    return FORMAT(self, "%s%d", prefix, self->names++);
}

void write_line(Generator *self, const char *format, ...) {
    char line[LINE_BYTES];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    text_format(self->lines, "%*s%s\n", 4 * self->indent, "", line);
}

Variable assign(Generator *self, IrType type, double size, const char *format, ...) {
    char expression[LINE_BYTES];
    va_list values;
    va_start(values, format);
    vsnprintf(expression, sizeof expression, format, values);
    va_end(values);
    bool is_float = dtype_is_float(type.dtype);
    Variable result = {new_name(self, "v"), type, self->exact || !is_float,
                       is_float ? size : ldexp(1, dtype_bits(type.dtype))};
    write_line(self, "%s = %s", result.name, expression);
    return result;
}

static const char *add_argument(Generator *self, const char *prefix, const char *json) {
    const char *name = new_name(self, prefix);
    text_format(&self->parameters, ", %s", name);
    text_format(&self->arguments, ",\n    \"%s\": %s", name, json);
    return name;
}

const char *integer_argument(Generator *self, int value) {
    const char *literal = FORMAT(self, "%d", value);
    return chance(self, 35) ? literal : add_argument(self, "n", literal);
}

const char *tensor_argument(Generator *self, DType dtype, int elements) {
    const char *fill = "{\"uniform\": [-2, 2]}";
    if (!dtype_is_float(dtype)) {
        int bits = dtype_bits(dtype) - dtype_is_signed(dtype);
        int most = chance(self, 50) ? 4 : 62;
        long long limit = 1LL << (bits < most ? bits : most);
        fill = FORMAT(self, "{\"integers\": [%lld, %lld]}", dtype_is_signed(dtype) ? -limit : 0,
                      limit);
    }
    return add_argument(self, "p",
                        FORMAT(self, "{\"dtype\": \"%s\", \"shape\": [%d], \"fill\": %s}",
                               dtype_name(dtype), elements, fill));
}

const char *triton_dtype(DType dtype) {
    static const char *const NAMES[DTYPE_COUNT] = {
        [DTYPE_BOOL] = "tl.int1",        [DTYPE_INT8] = "tl.int8",
        [DTYPE_INT16] = "tl.int16",      [DTYPE_INT32] = "tl.int32",
        [DTYPE_INT64] = "tl.int64",      [DTYPE_UINT8] = "tl.uint8",
        [DTYPE_UINT16] = "tl.uint16",    [DTYPE_UINT32] = "tl.uint32",
        [DTYPE_UINT64] = "tl.uint64",    [DTYPE_FP8E4M3] = "tl.float8e4nv",
        [DTYPE_FP8E5M2] = "tl.float8e5", [DTYPE_FP16] = "tl.float16",
        [DTYPE_BF16] = "tl.bfloat16",    [DTYPE_FP32] = "tl.float32",
        [DTYPE_FP64] = "tl.float64",
    };
    return NAMES[dtype];
}

const char *tuple_of(Generator *self, const int *items, int count) {
    Text text = {.arena = self->arena};
    for (int i = 0; i < count; i++)
        text_format(&text, "%s%d", i > 0 ? ", " : "", items[i]);
    return FORMAT(self, "(%s%s)", text_string(&text), count == 1 ? "," : "");
}

const char *shape_of(Generator *self, IrType type) {
    return tuple_of(self, type.shape, type.rank);
}

const char *along(Generator *self, int axis, int rank) {
    Text text = {.arena = self->arena};
    for (int i = 0; i < rank; i++)
        text_format(&text, "%s%s", i > 0 ? ", " : "", i == axis ? ":" : "None");
    return rank > 1 ? FORMAT(self, "[%s]", text.data) : "";
}

DType random_dtype(Generator *self) {
    if (chance(self, 35))
        return (DType)pick(self, DTYPE_COUNT);
    return ONE_OF(self, DType, DTYPE_FP32, DTYPE_FP32, DTYPE_FP16, DTYPE_BF16, DTYPE_INT32);
}

bool is_fp8(DType dtype) {
    return dtype_is_float(dtype) && dtype_bits(dtype) == 8;
}

int most_elements(const Generator *self) {
    return self->warps >= 8 ? 8192 : 1024 * self->warps;
}

Variable within(Generator *self, Variable value, double size) {
    if (!dtype_is_float(value.type.dtype) || value.size <= size)
        return value;
    const char *name = value.name;
    const char *dtype = triton_dtype(value.type.dtype);
    if (is_fp8(value.type.dtype))
        name = FORMAT(self, "%s.to(tl.float32)", name);
    // Clamping to a small range would hide most wrong elements.
    if (size < 100 && !self->exact && !is_fp8(value.type.dtype))
        return assign(self, value.type, 1, "(%s / (1 + tl.abs(%s))).to(%s)", name, name, dtype);
    return assign(self, value.type, size, "tl.clamp(%s, -%.1f, %.1f).to(%s)", name, size, size,
                  dtype);
}

static Variable reuse(Generator *self, IrType type, int depth) {
    (void)depth;
    Variable chosen = {0};
    int seen = 0;
    for (int i = 0; i < self->visible.count; i++) {
        Variable value = self->visible.items[i];
        if (ir_type_equal(value.type, type) && (value.exact || !self->exact) &&
            pick(self, ++seen) == 0)
            chosen = value;
    }
    return chosen;
}

static const struct {
    Production *make;
    int weight;
    int leaf_weight; // once the depth or the budget is spent
    int dot_weight;  // while a dot is wanted
} PRODUCTIONS[] = {
    {make_load, 5, 12, 0},       {reuse, 6, 6, 0},          {make_constant, 1, 2, 0},
    {make_arithmetic, 12, 0, 6}, {make_function, 4, 0, 1},  {make_choice, 3, 0, 1},
    {make_cast, 8, 0, 8},        {make_broadcast, 4, 0, 0}, {make_reduction, 8, 0, 1},
    {make_scan, 2, 0, 0},        {make_reshape, 3, 0, 1},   {make_permute, 4, 0, 2},
    {make_split, 2, 0, 0},       {make_join, 4, 0, 0},      {make_gather, 2, 0, 0},
    {make_histogram, 1, 0, 0},   {make_dot, 8, 0, 20},      {make_loop, 4, 0, 20},
    {make_branch, 2, 0, 1},
};

static int weight_of(const Generator *self, int production, int depth) {
    if (depth <= 0 || self->budget <= 0)
        return PRODUCTIONS[production].leaf_weight;
    return self->wants_dot ? PRODUCTIONS[production].dot_weight : PRODUCTIONS[production].weight;
}

Variable make_value(Generator *self, IrType type, int depth) {
    bool was_exact = self->exact;
    self->exact |= !dtype_is_float(type.dtype);
    self->budget -= depth > 0;
    int total = 0;
    for (int i = 0; i < COUNT_OF(PRODUCTIONS); i++)
        total += weight_of(self, i, depth);
    Variable value = {0};
    while (!value.name) {
        int production = 0;
        for (int left = pick(self, total); (left -= weight_of(self, production, depth)) >= 0;)
            production++;
        value = PRODUCTIONS[production].make(self, type, depth - 1);
    }
    value = within(self, value, type.dtype == DTYPE_FP16 ? 3e4 : 1e6);
    self->exact = was_exact;
    LIST_PUSH(self->arena, &self->visible, value);
    return value;
}

Variable make_exact(Generator *self, IrType type, int depth) {
    bool was_exact = self->exact;
    self->exact = true;
    Variable value = make_value(self, type, depth);
    self->exact = was_exact;
    return value;
}

static IrType random_output_type(Generator *self) {
    IrType type = ir_scalar_type(random_dtype(self));
    if (self->wants_dot) {
        type.dtype = ONE_OF(self, DType, DTYPE_FP32, DTYPE_FP32, DTYPE_FP32, DTYPE_FP16, DTYPE_FP16,
                            DTYPE_BF16, DTYPE_INT32, type.dtype);
        type.rank = !self->tidy && chance(self, 15) ? 3 : 2;
        do {
            for (int axis = 0; axis < type.rank; axis++)
                type.shape[axis] = axis < type.rank - 2
                                       ? 1 << pick(self, 3)
                                       : ONE_OF(self, int, 16, 32, 64, 64, 128, 128, 256);
        } while (ir_element_count(type) > 2 * most_elements(self));
        return type;
    }
    type.rank = ONE_OF(self, int, 0, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 4);
    do {
        for (int axis = 0; axis < type.rank; axis++)
            type.shape[axis] = 1 << pick(self, 1 + (type.rank == 1 ? 12 : 16 / type.rank));
    } while (ir_element_count(type) > most_elements(self));
    return type;
}

RandomKernel random_kernel(Arena *arena, uint64_t seed, const char *file) {
    Text body = {.arena = arena};
    Generator generator = {.arena = arena,
                           .random = {seed},
                           .lines = &body,
                           .indent = 1,
                           .parameters = {.arena = arena},
                           .arguments = {.arena = arena}};
    Generator *self = &generator;
    self->programs = 1 + pick(self, 3);
    self->warps = ONE_OF(self, int, 1, 2, 4, 4, 4, 4, 8, 8, 16);
    self->tidy = chance(self, 30);
    self->aligned = self->tidy || chance(self, 50);
    self->wants_dot = self->tidy || chance(self, 30);
    if (self->tidy)
        self->warps = ONE_OF(self, int, 2, 4, 4, 4, 8, 8);
    int stages = 1 + self->tidy + pick(self, 4);
    const char *schedule =
        ONE_OF(self, Word, "automatic", "automatic", "copies", "producer", "persistent", "paired");
    bool is_persistent = !strcmp(schedule, "persistent") || !strcmp(schedule, "paired");
    if (!self->wants_dot && is_persistent)
        schedule = "packed";
    else if (!self->tidy && !strcmp(schedule, "producer"))
        schedule = "prefetched";
    else if (!self->wants_dot && !strcmp(schedule, "copies"))
        schedule = "hoisted";
    else if (stages == 1 && !strcmp(schedule, "automatic"))
        schedule = "capped";
    write_line(self, "pid = tl.program_id(0)");
    IrType type = random_output_type(self);
    // Only a grid larger than the GPU makes a persistent program take a second tile.
    if (self->tidy && is_persistent && ir_element_count(type) <= 8192 && chance(self, 30))
        self->programs = 133 + pick(self, 32);
    for (int outputs = ONE_OF(self, int, 1, 1, 2, 3); outputs > 0; outputs--) {
        self->budget = 3 + pick(self, 10);
        int depth = (self->wants_dot ? 4 : 2) + pick(self, 4);
        write_value(
            self, (self->tidy && self->wants_dot ? make_pipeline : make_value)(self, type, depth));
        self->wants_dot = false;
        // An earlier value's type makes it likely that the outputs share work.
        type = chance(self, 60) ? self->visible.items[pick(self, self->visible.count)].type
                                : random_output_type(self);
    }
    return (RandomKernel){
        FORMAT(self, "%sdef kernel(%s):\n%s", PROLOGUE, self->parameters.data + 2, body.data),
        FORMAT(self,
               "{\n  \"kernel\": \"%s:kernel\",\n  \"shapes\": [{}],\n  \"args\": {%s\n  },\n"
               "  \"grid\": [%d],\n  \"space\": {\"num_warps\": [%d], \"num_stages\": [%d], "
               "\"strop_schedule\": [\"%s\"]}\n}\n",
               file, self->arguments.data + 1, self->programs, self->warps, stages, schedule)};
}
