// A binary is right at another shape if everything that was compiled into it is the same there. So
// each of the kernel's arguments is walked down to its leaves: a leaf that the image takes as a
// parameter must meet that parameter's preconditions, and any other must keep its tuned value.
#include "export/recipe.h"

#include "spec/symbolic.h"

#include <string.h>

typedef struct {
    Arena *arena;
    const Case *tuned;
    BundleKernel *kernel;
    Winner *winner;
    VariableSet pins;
} Recipe;

static int number(Recipe *recipe, int64_t value) {
    return formula_constant(recipe->arena, &recipe->winner->formula, value);
}

static int apply(Recipe *recipe, TermKind kind, int a, int b) {
    return formula_apply(recipe->arena, &recipe->winner->formula, kind, a, b, 0);
}

static void require(Recipe *recipe, int condition) {
    recipe->winner->holds = apply(recipe, TERM_SELECT, condition, recipe->winner->holds);
}

static void require_equal(Recipe *recipe, int term, int64_t value) {
    require(recipe, apply(recipe, TERM_EQUAL, term, number(recipe, value)));
}

static void require_between(Recipe *recipe, int term, int64_t low, int64_t high) {
    if (low > INT64_MIN)
        require(recipe, apply(recipe, TERM_LESS, number(recipe, low - 1), term));
    if (high < INT64_MAX)
        require(recipe, apply(recipe, TERM_LESS, term, number(recipe, high + 1)));
}

static bool is_worth(Recipe *recipe, Symbolic value, int64_t expected) {
    const Winner *winner = recipe->winner;
    int64_t *terms = ARENA_ARRAY(recipe->arena, int64_t, winner->formula.count);
    return value.kind == SYMBOLIC_INTEGER &&
           formula_evaluate(&winner->formula, winner->shape, terms) &&
           terms[value.term] == expected;
}

// The term of a value that is `tuned` at the tuned shape. One that disagrees there, as when a hook
// changed it, is not trusted anywhere else.
static int term_of(Recipe *recipe, Symbolic value, int64_t tuned) {
    bool agrees = is_worth(recipe, value, tuned);
    recipe->pins |= agrees ? value.pins : value.reads;
    return agrees ? value.term : number(recipe, tuned);
}

// A part of a value whose structure is unknown depends on all that the whole does.
static Symbolic part_of(Symbolic whole, int index, int count) {
    if (whole.item_count != count)
        return (Symbolic){.reads = whole.reads};
    Symbolic part = whole.items[index];
    part.pins |= whole.pins;
    part.reads |= whole.pins;
    return part;
}

static int find_parameter(const Recipe *recipe, const char *path) {
    const KernelImage *image = &recipe->winner->image;
    for (int i = 0; i < image->parameter_count; i++)
        if (strcmp(image->parameters[i].name, path) == 0)
            return i;
    return -1;
}

static void visit_integer(Recipe *recipe, const char *path, int64_t tuned, Symbolic value) {
    int index = find_parameter(recipe, path), term = term_of(recipe, value, tuned);
    const Parameter *parameter = index < 0 ? NULL : &recipe->winner->image.parameters[index];
    if (!parameter || dtype_is_float(parameter->dtype)) {
        require_equal(recipe, term, tuned);
        return;
    }
    bool is_signed = dtype_is_signed(parameter->dtype);
    int bits = dtype_bits(parameter->dtype) - is_signed;
    int64_t high = bits < 63 ? (1LL << bits) - 1 : INT64_MAX;
    require_between(recipe, term, is_signed && !parameter->non_negative ? -high - 1 : 0, high);
    if (parameter->divisor > 1)
        require_equal(recipe, apply(recipe, TERM_MODULO, term, number(recipe, parameter->divisor)),
                      0);
    recipe->winner->sources[index].term = term;
}

// An argument may be another's tensor, so a name is not always enough.
static const CaseTensor *find_tensor(const Case *tuned, const char *path, const Tensor *tensor) {
    const CaseTensor *found = NULL;
    for (int i = tuned->tensor_count - 1; i >= 0; i--) {
        const CaseTensor *each = &tuned->tensors[i];
        if (strcmp(each->name, path) == 0)
            return each;
        if (each->tensor.storage == tensor->storage && each->tensor.offset == tensor->offset)
            found = each;
    }
    return found;
}

static int add_tensor(Recipe *recipe, const CaseTensor *tensor) {
    BundleKernel *kernel = recipe->kernel;
    for (int i = 0; i < kernel->tensors.count; i++)
        if (strcmp(kernel->tensors.items[i].name, tensor->name) == 0)
            return i;
    LIST_PUSH(recipe->arena, &kernel->tensors,
              (BundleTensor){arena_string(recipe->arena, tensor->name), tensor->tensor.dtype, 0});
    return kernel->tensors.count - 1;
}

static void visit_tensor(Recipe *recipe, const char *path, const Tensor *tensor, Symbolic value) {
    recipe->pins |= value.kind == SYMBOLIC_TENSOR ? value.pins : value.reads;
    int index = find_parameter(recipe, path);
    const CaseTensor *source = find_tensor(recipe->tuned, path, tensor);
    if (index < 0 || !source)
        return;
    int position = recipe->winner->sources[index].tensor = add_tensor(recipe, source);
    recipe->kernel->tensors.items[position].effects |=
        recipe->winner->image.parameters[index].effects;
}

static void visit_descriptor(Recipe *recipe, const char *path, const Argument *argument,
                             Symbolic value) {
    Arena *arena = recipe->arena;
    const Tensor *tensor = argument->tensor;
    Symbolic base = part_of(value, 0, 2), block = part_of(value, 1, 2);
    visit_tensor(recipe, arena_format(arena, "%s.base", path), tensor, base);
    for (int axis = 0; axis < tensor->rank; axis++) {
        visit_integer(recipe, arena_format(arena, "%s.shape.%d", path, axis), tensor->shape[axis],
                      part_of(part_of(base, 0, 2), axis, tensor->rank));
        visit_integer(recipe, arena_format(arena, "%s.stride.%d", path, axis),
                      tensor->strides[axis], part_of(part_of(base, 1, 2), axis, tensor->rank));
        visit_integer(recipe, "", argument->items[axis].integer,
                      part_of(block, axis, tensor->rank));
    }
}

static void visit(Recipe *recipe, const char *path, const Argument *argument, Symbolic value) {
    ArgumentKind kind = argument->kind;
    if (kind == ARGUMENT_BOOL || (kind == ARGUMENT_INTEGER && !argument->is_unsigned))
        visit_integer(recipe, path, argument->integer, value);
    else if (kind == ARGUMENT_TENSOR)
        visit_tensor(recipe, path, argument->tensor, value);
    else if (kind == ARGUMENT_DESCRIPTOR)
        visit_descriptor(recipe, path, argument, value);
    else if (kind != ARGUMENT_TUPLE)
        recipe->pins |= value.reads;
    for (int i = 0; kind == ARGUMENT_TUPLE && i < argument->item_count; i++)
        visit(recipe, arena_format(recipe->arena, "%s.%d", path, i), &argument->items[i],
              part_of(value, i, argument->item_count));
}

// Every parameter starts as its bits at the tuned shape, which is what floats stay.
static bool start_sources(Recipe *recipe, Arguments arguments, Error *error) {
    Winner *winner = recipe->winner;
    int count = winner->source_count = winner->image.parameter_count;
    uint64_t *values = ARENA_ARRAY(recipe->arena, uint64_t, count);
    const uint64_t *storages = ARENA_ARRAY(recipe->arena, uint64_t, recipe->tuned->storage_count);
    TRY(parameters_bind(winner->image.parameters, count, arguments, storages, values, error));
    winner->sources = ARENA_ARRAY(recipe->arena, Source, count);
    for (int i = 0; i < count; i++)
        winner->sources[i] = (Source){-1, number(recipe, (int64_t)values[i])};
    for (int i = 0; i < recipe->tuned->tensor_count; i++)
        add_tensor(recipe, &recipe->tuned->tensors[i]);
    return true;
}

static void visit_grid(Recipe *recipe, Symbolic grid, const int32_t tuned[3]) {
    static const int64_t limits[] = {INT32_MAX, 65535, 65535};
    for (int axis = 0; axis < 3; axis++) {
        bool is_list = grid.kind == SYMBOLIC_TUPLE;
        Symbolic side = !is_list && axis == 0               ? grid
                        : is_list && axis < grid.item_count ? part_of(grid, axis, grid.item_count)
                                                            : (Symbolic){.reads = grid.pins};
        recipe->winner->grid[axis] = term_of(recipe, side, tuned[axis]);
        require_between(recipe, recipe->winner->grid[axis], 0, limits[axis]);
    }
}

static void visit_conditions(Recipe *recipe, Symbolic where) {
    for (int i = 0; where.kind == SYMBOLIC_TUPLE && i < where.item_count; i++)
        visit_conditions(recipe, part_of(where, i, where.item_count));
    if (where.kind != SYMBOLIC_TUPLE) {
        where.term = apply(recipe, TERM_EQUAL, where.term, 0);
        require_equal(recipe, term_of(recipe, where, 0), 0);
    }
}

static void visit_variables(Recipe *recipe) {
    Winner *winner = recipe->winner;
    for (int i = 0; i < winner->variable_count; i++) {
        int variable = formula_variable(recipe->arena, &winner->formula, i);
        if (recipe->pins >> i & 1)
            require_equal(recipe, variable, winner->shape[i]);
        else if (winner->shape[i] >= 0)
            require_between(recipe, variable, 0, INT64_MAX);
    }
}

// Only the first `symbolic_count` variables may change: all of them, or none.
static bool attempt(Recipe *recipe, const Binding *binding, int symbolic_count, Error *error) {
    Winner *winner = recipe->winner;
    winner->formula = (Formula){0};
    SymbolicLaunch launch = symbolic_launch(recipe->arena, &winner->formula, recipe->tuned, binding,
                                            recipe->kernel->variables.items, symbolic_count);
    recipe->pins = symbolic_count ? launch.compiled_in : ~(VariableSet)0;
    winner->holds = number(recipe, 1);
    TRY(start_sources(recipe, binding->call.arguments, error));
    for (int i = 0; i < launch.arguments.count; i++) {
        const SymbolicArgument *argument = &launch.arguments.items[i];
        visit(recipe, argument->name, argument->tuned, argument->value);
    }
    visit_grid(recipe, launch.grid, binding->grid);
    visit_conditions(recipe, launch.where);
    visit_variables(recipe);
    Symbolic holds = {SYMBOLIC_INTEGER, .term = winner->holds};
    return (winner->formula.count <= MAX_FORMULA_TERMS && is_worth(recipe, holds, 1)) ||
           fail(error, ERROR_INPUT, "its launch cannot be described in %d terms",
                MAX_FORMULA_TERMS);
}

bool recipe_make(Arena *arena, const Case *tuned, Arguments config, BundleKernel *kernel,
                 Winner *winner, Error *error) {
    Recipe recipe = {.arena = arena, .tuned = tuned, .kernel = kernel, .winner = winner};
    Binding binding;
    TRY(case_bind(tuned, arena, config, &binding, error));
    if (winner->variable_count > MAX_VARIABLES ||
        winner->image.parameter_count > MAX_BUNDLE_PARAMETERS)
        return fail(error, ERROR_INPUT,
                    "at most %d shape variables and %d parameters can be exported", MAX_VARIABLES,
                    MAX_BUNDLE_PARAMETERS);
    // Terms are evaluated even in a branch not taken, where one may divide by zero.
    return attempt(&recipe, &binding, winner->variable_count, error) ||
           attempt(&recipe, &binding, 0, error);
}
