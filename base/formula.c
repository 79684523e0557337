#include "base/formula.h"

#include <string.h>

static int64_t compute(TermKind kind, int64_t a, int64_t b, int64_t c, bool *sound) {
    bool ok = *sound;
    int64_t result = 0;
    switch (kind) {
#define X(name, code)    \
    case TERM_##name:    \
        result = (code); \
        break;
        FORMULA_OPERATIONS(X)
#undef X
    default:
        break;
    }
    *sound = ok;
    return result;
}

static int intern(Arena *arena, Formula *formula, Term term) {
    if (!formula->count)
        LIST_PUSH(arena, formula, (Term){.kind = TERM_CONSTANT});
    for (int i = 0; i < formula->count; i++) {
        const Term *old = &formula->items[i];
        if (old->kind == term.kind && old->value == term.value &&
            memcmp(old->operands, term.operands, sizeof term.operands) == 0)
            return i;
    }
    LIST_PUSH(arena, formula, term);
    return formula->count - 1;
}

int formula_constant(Arena *arena, Formula *formula, int64_t value) {
    return intern(arena, formula, (Term){.kind = TERM_CONSTANT, .value = value});
}

int formula_variable(Arena *arena, Formula *formula, int variable) {
    return intern(arena, formula, (Term){.kind = TERM_VARIABLE, .value = variable});
}

int formula_apply(Arena *arena, Formula *formula, TermKind kind, int a, int b, int c) {
    formula_constant(arena, formula, 0);
    const Term *terms = formula->items;
    if (kind == TERM_SELECT && terms[a].kind == TERM_CONSTANT)
        return terms[a].value ? b : c;
    if (terms[a].kind == TERM_CONSTANT && terms[b].kind == TERM_CONSTANT) {
        bool sound = true;
        int64_t value = compute(kind, terms[a].value, terms[b].value, 0, &sound);
        if (sound)
            return formula_constant(arena, formula, value);
    }
    return intern(arena, formula, (Term){.kind = kind, .operands = {a, b, c}});
}

bool formula_evaluate(const Formula *formula, const int64_t *variables, int64_t *values) {
    bool sound = true;
    for (int i = 0; i < formula->count; i++) {
        const Term *term = &formula->items[i];
        const int *operands = term->operands;
        if (term->kind == TERM_CONSTANT)
            values[i] = term->value;
        else if (term->kind == TERM_VARIABLE)
            values[i] = variables[term->value];
        else
            values[i] = compute(term->kind, values[operands[0]], values[operands[1]],
                                values[operands[2]], &sound);
    }
    return sound;
}

static void transfer_term(Stream *stream, void *record) {
    Term *term = record;
    TRANSFER(term->kind, 0, TERM_KIND_COUNT - 1);
    for (int i = 0; i < COUNT_OF(term->operands); i++)
        TRANSFER(term->operands[i], 0, MAX_FORMULA_TERMS);
    term->value = transfer_integer(stream, term->value);
}

static bool is_well_formed(const Formula *formula, int variable_count) {
    TRY(formula->count > 0 && formula->count <= MAX_FORMULA_TERMS);
    for (int i = 0; i < formula->count; i++) {
        const Term *term = &formula->items[i];
        TRY(term->kind != TERM_VARIABLE || (term->value >= 0 && term->value < variable_count));
        for (int k = 0; k < COUNT_OF(term->operands); k++)
            TRY(term->kind <= TERM_VARIABLE || term->operands[k] < i);
    }
    return true;
}

void formula_transfer(Stream *stream, Formula *formula, int variable_count) {
    TRANSFER_LIST(formula->items, formula->count, transfer_term);
    stream->damaged |= !is_well_formed(formula, variable_count);
}
