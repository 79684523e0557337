// Loops and branches.
#include "checker/selftest/grammar.h"

#include <math.h>

enum { MOST_NESTING = 2, MOST_TRIPS = 7, MOST_CARRIED = 2 };

// What a carried float is kept within, and what one trip may add to it.
#define CARRIED_SIZE 3e4
#define STEP_SIZE 2500.0

// The last trip may be left out, in some programs or in all.
static const char *trip_count(Generator *self, int trips) {
    const char *count = integer_argument(self, trips);
    return chance(self, 25) ? FORMAT(self, "(%s - pid %% 3)", count) : count;
}

// Returns the line that opens the loop.
static const char *open_loop(Generator *self, Loop *loop) {
    const char *index = new_name(self, "i");
    const char *count = trip_count(self, loop->trips);
    loop->step = index;
    switch (self->tidy ? 2 + pick(self, 8) : pick(self, 10)) {
    case 0:
        write_line(self, "%s = 0", index);
        text_format(loop->tail, "%*s%s += 1\n", 4 * (self->indent + 1), "", index);
        return FORMAT(self, "while %s < %s:", index, count);
    case 1:
        loop->backwards = true;
        return FORMAT(self, "for %s in range(%s - 1, -1, -1):", index, count);
    case 2:
        return FORMAT(self, "for %s in tl.range(0, %s, num_stages=%d):", index, count,
                      1 + pick(self, 4));
    case 3:
    case 4:
        loop->step = FORMAT(self, "(%s // 32)", index);
        loop->scaled_index = index;
        return FORMAT(self, "for %s in range(0, %s * 32, 32):", index, count);
    default:
        return FORMAT(self, "for %s in range(%s):", index, count);
    }
}

static Variable start_carried(Generator *self, IrType type, int depth) {
    bool wanted_dot = self->wants_dot;
    self->wants_dot = false;
    const char *first =
        type.rank > 0 && chance(self, 60)
            ? FORMAT(self, "tl.zeros(%s, %s)", shape_of(self, type), triton_dtype(type.dtype))
            : within(self, make_value(self, type, depth - 2), STEP_SIZE).name;
    self->wants_dot = wanted_dot;
    return assign(self, type, CARRIED_SIZE, "%s", first);
}

static void update_carried(Generator *self, Variable *carried, int depth) {
    IrType type = carried->type;
    bool adds = type.dtype != DTYPE_BOOL && (!dtype_is_float(type.dtype) || !carried->exact);
    if (adds && chance(self, self->wants_dot ? (self->tidy ? 100 : 70) : 20)) {
        if (type.dtype == DTYPE_FP32 && type.rank == 2 && chance(self, 20)) {
            IrType row = ir_with_shape(type, 1, type.shape);
            self->wants_dot = false;
            write_line(self, "%s *= %s[:, None]", carried->name,
                       within(self, make_value(self, row, depth - 1), 1).name);
        }
        Variable sum = make_dot_onto(self, type, depth, carried);
        if (sum.name) {
            write_line(self, "%s = %s", carried->name, sum.name);
            carried->size += (sum.size - carried->size) * MOST_TRIPS;
            return;
        }
    }
    Variable step = within(self, make_value(self, type, depth), STEP_SIZE);
    const char *name = carried->name;
    if (adds && chance(self, 75))
        write_line(self, "%s += %s", name, step.name);
    else if (chance(self, 70))
        write_line(self, "%s = larger(%s, %s)", name, name, step.name);
    else
        write_line(self, "%s = %s", name, step.name);
}

static void fill_body(Generator *self, Variable *carried, int count, int depth) {
    int visible = self->visible.count;
    self->indent++;
    self->nesting++;
    for (int i = 0; i < count; i++)
        if (chance(self, 25))
            LIST_PUSH(self->arena, &self->visible, carried[i]);
    for (int i = 0; i < count; i++)
        update_carried(self, &carried[i], depth - i);
    if (chance(self, 15))
        write_value(self,
                    self->visible.count > visible ? self->visible.items[visible] : carried[0]);
    self->nesting--;
    self->indent--;
    self->visible.count = visible;
}

Variable make_loop(Generator *self, IrType type, int depth) {
    if (self->nesting >= MOST_NESTING || is_fp8(type.dtype) || (self->loop && chance(self, 80)))
        return (Variable){0};
    if (self->wants_dot && type.dtype != DTYPE_FP32 && type.dtype != DTYPE_INT32 &&
        chance(self, 85))
        return (Variable){0};
    Variable carried[MOST_CARRIED] = {start_carried(self, type, depth)};
    int count = 1;
    if (type.rank > 0 && chance(self, 25))
        carried[count++] = start_carried(self, ir_with_shape(type, 1, type.shape), depth);

    Text body = {.arena = self->arena};
    Text tail = {.arena = self->arena};
    Loop loop = {.trips = 1 + pick(self, MOST_TRIPS),
                 .indent = self->indent,
                 .before = self->lines,
                 .tail = &tail};
    const char *opening = open_loop(self, &loop);
    const Loop *outer = self->loop;
    self->loop = &loop;
    self->lines = &body;
    fill_body(self, carried, count, depth);
    self->lines = loop.before;
    self->loop = outer;
    write_line(self, "%s", opening);
    text_format(self->lines, "%s%s", body.data, text_string(&tail));
    if (count > 1)
        write_value(self, carried[1]);
    return carried[0];
}

Variable make_pipeline(Generator *self, IrType type, int depth) {
    Variable sum =
        make_loop(self, ir_with_dtype(type, chance(self, 92) ? DTYPE_FP32 : DTYPE_INT32), depth);
    LIST_PUSH(self->arena, &self->visible, sum);
    self->wants_dot = false;
    if (chance(self, 30)) {
        Variable more = make_value(self, sum.type, 2);
        sum = assign(self, sum.type, sum.size + more.size, "%s + %s", sum.name, more.name);
    }
    if (sum.type.dtype != DTYPE_FP32)
        return sum;
    type.dtype = ONE_OF(self, DType, DTYPE_FP32, DTYPE_FP16, DTYPE_BF16);
    sum = type.dtype == DTYPE_FP16 ? within(self, sum, CARRIED_SIZE) : sum;
    return assign(self, type, sum.size, "%s.to(%s)", sum.name, triton_dtype(type.dtype));
}

static void write_arm(Generator *self, Variable *result, int depth) {
    int visible = self->visible.count;
    self->indent++;
    self->nesting++;
    Variable value = make_value(self, result->type, depth);
    write_line(self, "%s = %s", result->name, value.name);
    if (chance(self, 15))
        write_value(self, value);
    result->size = fmax(result->size, value.size);
    self->nesting--;
    self->indent--;
    self->visible.count = visible;
}

Variable make_branch(Generator *self, IrType type, int depth) {
    if (self->nesting >= MOST_NESTING)
        return (Variable){0};
    bool wanted_dot = self->wants_dot;
    self->wants_dot = false;
    const char *condition =
        chance(self, 50)
            ? make_value(self, ir_scalar_type(DTYPE_BOOL), depth - 1).name
            : FORMAT(self, "(pid + %s) %% 2 == 0", self->loop ? self->loop->step : "1");
    self->wants_dot = wanted_dot;
    Variable result = {new_name(self, "v"), type, self->exact, 0};
    write_line(self, "if %s:", condition);
    write_arm(self, &result, depth);
    write_line(self, "else:");
    write_arm(self, &result, depth - 1);
    return result;
}
