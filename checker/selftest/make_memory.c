// Loads, stores and atomics. Each gets a tensor of its own, which ends with the last element that
// the access may touch, so that an access beyond the mask faults.
#include "checker/selftest/grammar.h"

#include <sys/param.h>

typedef struct {
    int side, extent, stride;
    const char *start; // the tile's first index, apart from any part that `moves`
    bool moves;        // by `side` on each trip of the loop
    bool masked;
    const char *extent_text, *stride_text;
} Axis;

// A tile's place in a strided tensor.
typedef struct {
    IrType type;
    Axis axes[IR_MAX_RANK];
    int order[IR_MAX_RANK]; // the fastest axis first
    const char *base;
    bool masked;
    bool describable; // meets a tensor descriptor's conditions
} Window;

// `apart` keeps programs from sharing elements.
static void place_tile(Generator *self, Window *window, bool apart) {
    int rank = window->type.rank;
    int split = apart || chance(self, 60) ? pick(self, rank) : -1;
    int moving = self->loop && chance(self, self->tidy ? 95 : 85) ? pick(self, rank) : -1;
    bool ragged = chance(self, 55);
    for (int i = 0; i < rank; i++) {
        Axis *axis = &window->axes[i];
        *axis = (Axis){.side = window->type.shape[i], .start = "0", .moves = i == moving};
        axis->extent = axis->side * (axis->moves ? self->loop->trips : 1);
        if (i == split) {
            axis->start = FORMAT(self, "pid * %d", axis->extent);
            axis->extent *= self->programs;
        }
        axis->masked = ragged && chance(self, 75);
        if (axis->masked) {
            int cut = pick(self, axis->side);
            axis->extent -=
                self->aligned && chance(self, self->tidy ? 92 : 70) ? cut / 16 * 16 : cut;
        }
        window->masked |= axis->masked;
    }
}

static Window open_window(Generator *self, IrType type, bool apart) {
    Window window = {.type = type};
    place_tile(self, &window, apart);
    for (int i = 0; i < type.rank; i++)
        window.order[i] = type.rank - 1 - i;
    if (chance(self, 35))
        random_shuffle(&self->random, window.order, type.rank);
    bool aligned = self->tidy || chance(self, self->aligned ? 90 : 30);
    int stride = aligned ? 1 : ONE_OF(self, int, 1, 1, 1, 2, 3);
    int offset = aligned ? 0 : ONE_OF(self, int, 0, 0, 1, 2, 4, 8);
    int last = offset;
    window.describable = aligned && type.rank == 2 && window.order[0] == 1 &&
                         type.shape[0] <= 256 && type.shape[1] <= 256 &&
                         type.shape[1] * dtype_bytes(type.dtype) >= 16;
    for (int i = 0; i < type.rank; i++) {
        Axis *axis = &window.axes[window.order[i]];
        axis->stride = stride;
        axis->stride_text = integer_argument(self, stride);
        axis->extent_text =
            axis->masked ? integer_argument(self, axis->extent) : FORMAT(self, "%d", axis->extent);
        last += (axis->extent - 1) * stride;
        stride *= axis->extent;
        stride = aligned ? roundup(stride, 16) + 16 * pick(self, 2) : stride + pick(self, 3);
    }
    window.base = tensor_argument(self, type.dtype, last + 1);
    if (offset > 0)
        window.base = FORMAT(self, "(%s + %s)", window.base, integer_argument(self, offset));
    return window;
}

static const char *moved(Generator *self, const Axis *axis) {
    const Loop *loop = self->loop;
    if (loop->scaled_index && axis->side >= 32)
        return FORMAT(self, "%s * %d", loop->scaled_index, axis->side / 32);
    return FORMAT(self, "%s * %d", loop->step, axis->side);
}

static const char *start_of(Generator *self, const Axis *axis) {
    return axis->moves ? FORMAT(self, "%s + %s", axis->start, moved(self, axis)) : axis->start;
}

static const char *indices_from(Generator *self, const Window *window, int axis,
                                const char *start) {
    return FORMAT(self, "(%s + tl.arange(0, %d))%s", start, window->axes[axis].side,
                  along(self, axis, window->type.rank));
}

static const char *mask_of(Generator *self, const Window *window) {
    Text mask = {.arena = self->arena};
    for (int i = 0; i < window->type.rank; i++) {
        const Axis *axis = &window->axes[i];
        if (!axis->masked)
            continue;
        text_append(&mask, mask.length > 0 ? " & " : ", mask=");
        if (axis->moves && chance(self, 50))
            text_format(&mask, "(%s < %s - %s)", indices_from(self, window, i, axis->start),
                        axis->extent_text, moved(self, axis));
        else
            text_format(&mask, "(%s < %s)", indices_from(self, window, i, start_of(self, axis)),
                        axis->extent_text);
    }
    return text_string(&mask);
}

typedef enum { INDEX_PLAIN, INDEX_UNMOVED, INDEX_WRAPPED, INDEX_LOOKED_UP } Indexing;

static const char *pointers_of(Generator *self, const Window *window, Indexing indexing) {
    Text offsets = {.arena = self->arena};
    bool wide = chance(self, 10);
    for (int i = 0; i < window->type.rank; i++) {
        const Axis *axis = &window->axes[i];
        const char *index = indices_from(
            self, window, i, indexing == INDEX_UNMOVED ? axis->start : start_of(self, axis));
        if (indexing == INDEX_LOOKED_UP && i == window->order[window->type.rank - 1]) {
            IrType vector = ir_with_shape(ir_scalar_type(DTYPE_INT32), 1, &axis->side);
            index = FORMAT(self, "((%s & 65535) %% %s)%s", make_value(self, vector, 0).name,
                           axis->extent_text, along(self, i, window->type.rank));
        } else if (indexing == INDEX_WRAPPED && axis->masked) {
            index = FORMAT(self, "(%s %% %s)", index, axis->extent_text);
        }
        text_format(&offsets, "%s%s%s * %s", i > 0 ? " + " : "", index, wide ? ".to(tl.int64)" : "",
                    axis->stride_text);
    }
    return FORMAT(self, chance(self, 50) ? "%s + %s" : "%s + (%s)", window->base, offsets.data);
}

// Pointers that are made before the loop and advanced at its end.
static const char *carried_pointers(Generator *self, const Window *window, const Axis *moving) {
    const Loop *loop = self->loop;
    const char *name = new_name(self, "at");
    text_format(loop->before, "%*s%s = %s\n", 4 * loop->indent, "", name,
                pointers_of(self, window, INDEX_UNMOVED));
    text_format(loop->tail, "%*s%s += %d * %s\n", 4 * (loop->indent + 1), "", name, moving->side,
                moving->stride_text);
    return name;
}

static const char *plain_pointers(Generator *self, const Window *window) {
    for (int i = 0; i < window->type.rank; i++)
        if (window->axes[i].moves && !self->loop->backwards && chance(self, 50))
            return carried_pointers(self, window, &window->axes[i]);
    return pointers_of(self, window, INDEX_PLAIN);
}

// The lists that block pointers and descriptors take.
typedef struct {
    Text extents, strides, starts, axes;
} Lists;

static Lists lists_of(Generator *self, const Window *window) {
    Text empty = {.arena = self->arena};
    Lists lists = {empty, empty, empty, empty};
    for (int i = 0; i < window->type.rank; i++) {
        const Axis *axis = &window->axes[i];
        text_format(&lists.extents, "%s, ", axis->extent_text);
        text_format(&lists.strides, "%s, ", axis->stride == 1 ? "1" : axis->stride_text);
        text_format(&lists.starts, "%s, ", start_of(self, axis));
        text_format(&lists.axes, "%d, ", i);
    }
    return lists;
}

// Loads if `value` is NULL. Returns NULL if it chooses neither a descriptor nor a block pointer.
static const char *access_block(Generator *self, const Window *window, const char *value) {
    if (window->type.dtype == DTYPE_BOOL || !chance(self, 20))
        return NULL;
    Lists lists = lists_of(self, window);
    const char *shape = shape_of(self, window->type);
    if (window->describable && chance(self, 60))
        return FORMAT(self, "tl.make_tensor_descriptor(%s, [%s], [%s], %s).%s([%s]%s%s)",
                      window->base, lists.extents.data, lists.strides.data, shape,
                      value ? "store" : "load", lists.starts.data, value ? ", " : "",
                      value ? value : "");
    const char *block =
        FORMAT(self, "tl.make_block_ptr(%s, (%s), (%s), (%s), %s, %s)", window->base,
               lists.extents.data, lists.strides.data, lists.starts.data, shape,
               tuple_of(self, window->order, window->type.rank));
    if (value)
        return FORMAT(self, "tl.store(%s, %s, boundary_check=(%s))", block, value, lists.axes.data);
    return FORMAT(self, "tl.load(%s, boundary_check=(%s), padding_option=\"zero\")", block,
                  lists.axes.data);
}

Variable make_load(Generator *self, IrType type, int depth) {
    (void)depth;
    Variable loaded;
    if (type.rank == 0) {
        const char *base = tensor_argument(
            self, type.dtype, self->programs + (self->loop ? self->loop->trips - 1 : 0));
        loaded = assign(self, type, 2, "tl.load(%s + pid + %s)", base,
                        self->loop ? self->loop->step : "0");
    } else {
        Window window = open_window(self, type, false);
        const char *expression = access_block(self, &window, NULL);
        if (!expression && chance(self, self->tidy ? 3 : 8))
            expression = FORMAT(self, "tl.load(%s)", pointers_of(self, &window, INDEX_WRAPPED));
        if (!expression) {
            const char *pointers = chance(self, self->tidy ? 3 : 6)
                                       ? pointers_of(self, &window, INDEX_LOOKED_UP)
                                       : plain_pointers(self, &window);
            const char *other = window.masked ? ONE_OF(self, Word, "", ", other=0.0", ", other=0.0",
                                                       self->tidy ? "" : ", other=1.0")
                                              : "";
            expression = FORMAT(self, "tl.load(%s%s%s)", pointers, mask_of(self, &window), other);
        }
        loaded = assign(self, type, 2, "%s", expression);
    }
    loaded.exact = true;
    return loaded;
}

// NULL if there is none for the type.
static const char *random_atomic(Generator *self, Variable value) {
    DType dtype = value.type.dtype;
    if (!dtype_is_float(dtype))
        return dtype_bits(dtype) < 32
                   ? NULL
                   : ONE_OF(self, Word, "add", "add", "min", "max", "and", "or", "xor");
    if (dtype_bits(dtype) >= 32)
        return ONE_OF(self, Word, "add", "add", "add", "min", "max");
    return is_fp8(dtype) || value.size * self->programs > 400 ? NULL : "add";
}

void write_value(Generator *self, Variable value) {
    const char *atomic = chance(self, 15) ? random_atomic(self, value) : NULL;
    if (value.type.rank == 0) {
        const char *base = tensor_argument(self, value.type.dtype, atomic ? 1 : self->programs);
        if (atomic)
            write_line(self, "tl.atomic_%s(%s, %s)", atomic, base, value.name);
        else
            write_line(self, "tl.store(%s + pid, %s)", base, value.name);
        return;
    }
    Window window = open_window(self, value.type, !atomic);
    const char *statement = atomic ? NULL : access_block(self, &window, value.name);
    if (!statement) {
        const char *pointers = plain_pointers(self, &window);
        statement = FORMAT(self, "tl.%s%s(%s, %s%s)", atomic ? "atomic_" : "store",
                           atomic ? atomic : "", pointers, value.name, mask_of(self, &window));
    }
    write_line(self, "%s", statement);
}
