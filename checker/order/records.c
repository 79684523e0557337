// Equal records have equal weighted sums of their fields, and near ones have near sums. So the
// search for a record starts among those with the nearest sum, and nearly always ends there.
#include "checker/order/records.h"

#include "checker/reference/data.h"

#include <math.h>
#include <stdlib.h>

enum { EXPECTED, ACTUAL, SIDES };

typedef struct {
    uint32_t group;
    double value;
    size_t index;
} Keyed;

typedef struct {
    const double *places[SIDES]; // by element, if the output holds slots
    double widest_bound;
} Column;

typedef struct {
    Arena arena;
    const TiedOutput *outputs;
    Column *columns;
    uint32_t record_count;
    size_t *starts; // of each record's fields, from record 1 to one past the last
    RecordField *fields;
} Table;

static int compare_keyed(const void *left, const void *right) {
    const Keyed *first = left, *second = right;
    if (first->group != second->group)
        return first->group < second->group ? -1 : 1;
    if (first->value != second->value)
        return first->value < second->value ? -1 : 1;
    return (first->index > second->index) - (first->index < second->index);
}

static double value_at(const TiedOutput *output, int side, size_t index) {
    const void *values = side == ACTUAL ? output->actual : output->grouped.expected;
    return dtype_to_double(output->grouped.dtype,
                           element_get(values, output->grouped.dtype, index));
}

static const double *places_of_slots(Arena *arena, const TiedOutput *output, int side) {
    size_t count = 0;
    Keyed *by_place = ARENA_ARRAY(arena, Keyed, output->grouped.count);
    Keyed *by_slot = ARENA_ARRAY(arena, Keyed, output->grouped.count);
    for (size_t i = 0; i < output->grouped.count; i++) {
        if (!output->records[i])
            continue;
        by_place[count] = (Keyed){output->grouped.groups[i], 0, i};
        by_slot[count++] = (Keyed){output->grouped.groups[i], value_at(output, side, i), i};
    }
    qsort(by_place, count, sizeof *by_place, compare_keyed);
    qsort(by_slot, count, sizeof *by_slot, compare_keyed);
    double *places = ARENA_ARRAY(arena, double, output->grouped.count);
    for (size_t i = 0; i < count; i++)
        places[by_place[i].index] = (double)by_slot[i].index;
    return places;
}

static void describe_columns(Table *table, int count) {
    table->columns = ARENA_ARRAY(&table->arena, Column, count);
    for (int at = 0; at < count; at++) {
        const TiedOutput *output = &table->outputs[at];
        Column *column = &table->columns[at];
        for (int side = 0; output->holds_slots && side < SIDES; side++)
            column->places[side] = places_of_slots(&table->arena, output, side);
        for (size_t i = 0; i < output->grouped.count; i++) {
            if (output->records[i] > table->record_count)
                table->record_count = output->records[i];
            if (output->records[i] && output->grouped.bounds)
                column->widest_bound = fmax(column->widest_bound, output->grouped.bounds[i]);
        }
    }
}

static void list_fields(Table *table, int count) {
    size_t *starts = table->starts = ARENA_ARRAY(&table->arena, size_t, table->record_count + 2);
    for (int at = 0; at < count; at++)
        for (size_t i = 0; i < table->outputs[at].grouped.count; i++)
            starts[table->outputs[at].records[i]]++;
    starts[0] = 0;
    for (size_t record = 1; record <= (size_t)table->record_count + 1; record++)
        starts[record] += starts[record - 1];
    table->fields = ARENA_ARRAY(&table->arena, RecordField, starts[table->record_count]);
    for (int at = count; at-- > 0;)
        for (size_t i = table->outputs[at].grouped.count; i-- > 0;)
            if (table->outputs[at].records[i])
                table->fields[--starts[table->outputs[at].records[i]]] = (RecordField){at, i};
}

static double field_value(const Table *table, int side, RecordField field) {
    const double *places = table->columns[field.output].places[side];
    return places ? places[field.index]
                  : value_at(&table->outputs[field.output], side, field.index);
}

static double weighted_sum(const Table *table, int side, size_t record) {
    double sum = 0;
    for (size_t i = table->starts[record]; i < table->starts[record + 1]; i++) {
        double term =
            field_value(table, side, table->fields[i]) / (double)(i - table->starts[record] + 1);
        sum += isfinite(sum + term) ? term : 0;
    }
    return sum;
}

static bool field_agrees(const Table *table, RecordField actual, RecordField expected) {
    TRY(actual.output == expected.output);
    const TiedOutput *output = &table->outputs[actual.output];
    double found = field_value(table, ACTUAL, actual);
    double wanted = field_value(table, EXPECTED, expected);
    double allowed = table->columns[actual.output].widest_bound +
                     output->grouped.tolerance.absolute +
                     output->grouped.tolerance.relative * fabs(wanted);
    return found == wanted || (isnan(found) && isnan(wanted)) ||
           (!output->holds_slots && (isinf(allowed) || fabs(found - wanted) <= allowed));
}

static bool record_agrees(const Table *table, size_t actual, size_t expected) {
    const size_t *starts = table->starts;
    size_t length = starts[actual + 1] - starts[actual];
    TRY(length == starts[expected + 1] - starts[expected]);
    for (size_t i = 0; i < length; i++)
        TRY(field_agrees(table, table->fields[starts[actual] + i],
                         table->fields[starts[expected] + i]));
    return true;
}

static Keyed *sorted_by_sum(Table *table, int side) {
    Keyed *sorted = ARENA_ARRAY(&table->arena, Keyed, table->record_count);
    for (size_t i = 0; i < table->record_count; i++)
        sorted[i] = (Keyed){0, weighted_sum(table, side, i + 1), i + 1};
    qsort(sorted, table->record_count, sizeof *sorted, compare_keyed);
    return sorted;
}

// Looks ever further to both sides of `near`.
static bool is_expected(const Table *table, size_t record, const Keyed *expected, size_t near) {
    for (size_t away = 0; away < table->record_count; away++)
        if ((near + away < table->record_count &&
             record_agrees(table, record, expected[near + away].index)) ||
            (away < near && record_agrees(table, record, expected[near - away - 1].index)))
            return true;
    return false;
}

bool records_agree(const TiedOutput *outputs, int count, RecordField *stray) {
    Table table = {.outputs = outputs};
    describe_columns(&table, count);
    list_fields(&table, count);
    const Keyed *expected = sorted_by_sum(&table, EXPECTED),
                *actual = sorted_by_sum(&table, ACTUAL);
    size_t at = 0;
    while (at < table.record_count && is_expected(&table, actual[at].index, expected, at))
        at++;
    if (at < table.record_count)
        *stray = table.fields[table.starts[actual[at].index]];
    arena_release(&table.arena);
    return at == table.record_count;
}
