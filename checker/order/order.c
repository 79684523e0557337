// The config runs in three orders, while the interpreter traces which counter decided each element.
// An output then gets the strictest rule that the reference's own values meet in all three:
//
// 1. every element in its place;
// 2. each counter's elements in any order, column by column, as when a slot holds a row;
// 3. each counter's elements in any order;
// 4. all that any counter decided in any order, as when atomics also hand out the segments;
// 5. the whole tensor in any order, as when some slots are taken and never filled;
// 6. as 2 or 3, less the counters that do not meet it, as when a full expert drops tokens.
//
// ties.c then finds which columns and outputs must share their order.
#include "checker/order/order.h"

#include "base/hash_map.h"
#include "checker/order/ties.h"

#include <string.h>

static const ProgramOrder ORDERS[] = {PROGRAMS_ASCENDING, PROGRAMS_REVERSED, PROGRAMS_SHUFFLED};
enum { ORDER_COUNT = COUNT_OF(ORDERS) };

typedef struct {
    CounterTrace *traces; // by storage
    const void **values;  // likewise; NULL for one that is only read
} TracedRun;

typedef struct {
    Arena *arena;
    InterpretedConfig *interpreted;
    TracedRun runs[ORDER_COUNT];
    bool order_shows; // in some storage, scratch included
    LIST(UnorderedOutput) unordered;
} Analysis;

static size_t element_count(const Case *tuned, const CounterTrace *traces, int storage) {
    return tuned->storages[storage].bytes / (size_t)traces[storage].element_bytes;
}

static bool any_counter(const uint32_t *counters, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (counters[i])
            return true;
    return false;
}

static bool trace_run(Analysis *analysis, int which, const ReferenceData *reference_data,
                      double timeout, Error *error) {
    InterpretedConfig *interpreted = analysis->interpreted;
    const Case *tuned = interpreted->tuned;
    TracedRun *run = &analysis->runs[which];
    run->traces = ARENA_ARRAY(analysis->arena, CounterTrace, tuned->storage_count);
    run->values = ARENA_ARRAY(analysis->arena, const void *, tuned->storage_count);
    for (int i = 0; i < tuned->storage_count; i++) {
        const ReferenceDataStorage *storage = &reference_data->storages[i];
        run->traces[i].element_bytes =
            dtype_bytes(storage->written ? storage->dtype : tuned->storages[i].dtype);
        if (storage->written)
            run->traces[i].counters =
                ARENA_ARRAY(analysis->arena, uint32_t, element_count(tuned, run->traces, i));
    }
    TRY(interpreted_reset(interpreted, error));
    for (int i = 0; i < interpreted->step_count; i++) {
        InterpreterLaunch launch = interpreted->steps[i];
        ProgramList programs =
            programs_in_order(analysis->arena, &launch, ORDERS[which], INT64_MAX);
        launch.programs = &programs;
        launch.timeout = timeout;
        launch.reverses_lanes = ORDERS[which] == PROGRAMS_REVERSED;
        TRY(interpreter_trace_counters(&launch, run->traces, error));
    }
    for (int i = 0; i < tuned->storage_count; i++) {
        HostStorage *storage = &interpreted->memory.storages[i];
        if (run->traces[i].counters)
            run->values[i] =
                arena_copy(analysis->arena, host_storage_complete(storage), storage->bytes);
    }
    return true;
}

typedef struct {
    const Analysis *analysis;
    int storage;
    GroupedOutput output;
    uint32_t *groups;
    void *aligned; // room for one run's values
} Judging;

// Adds the groups that some run fails to `failed`, if that is set.
static bool runs_agree(const Judging *judging, HashMap *failed) {
    const GroupedOutput *output = &judging->output;
    bool agree = true;
    for (int run = 0; run < ORDER_COUNT && (agree || failed); run++) {
        memcpy(judging->aligned, judging->analysis->runs[run].values[judging->storage],
               output->count * (size_t)dtype_bytes(output->dtype));
        groups_align(output, judging->aligned);
        for (size_t i = 0; i < output->count; i++) {
            bool traced = judging->analysis->runs[0].traces[judging->storage].counters[i] ||
                          judging->analysis->runs[run].traces[judging->storage].counters[i];
            if ((!traced && output->groups[i] == GROUP_FIXED) ||
                groups_element_agrees(output, judging->aligned, i))
                continue;
            agree = false;
            if (failed)
                hash_map_put(judging->analysis->arena, failed,
                             hash_integer((Hash){0}, output->groups[i]), judging->aligned);
        }
    }
    return agree;
}

typedef enum {
    RULE_IN_PLACE,
    RULE_COLUMNS,
    RULE_COUNTERS,
    RULE_WHOLE,
    RULE_ANYWHERE,
    RULE_PARTLY
} Rule;

static void assign_groups(const Judging *judging, Rule rule, size_t row) {
    const uint32_t *counters = judging->analysis->runs[0].traces[judging->storage].counters;
    for (size_t i = 0; i < judging->output.count; i++) {
        uint64_t group = rule >= RULE_WHOLE ? 0 : counters[i];
        if (rule == RULE_COLUMNS)
            group = hash_integer((Hash){group, 0}, (int64_t)(i % row)).low;
        judging->groups[i] = (counters[i] && rule != RULE_IN_PLACE) || rule == RULE_ANYWHERE
                                 ? 1 + (uint32_t)(group % (GROUP_UNJUDGED - 1))
                                 : GROUP_FIXED;
    }
}

// Returns how many elements. If another order writes other elements, a fourth may write others
// again.
static size_t give_up_groups(const Judging *judging, Rule rule, size_t row) {
    HashMap failed = {0};
    size_t given_up = 0;
    assign_groups(judging, rule, row);
    runs_agree(judging, &failed);
    bool moves = hash_map_find(&failed, hash_integer((Hash){0}, GROUP_FIXED));
    for (size_t i = 0; i < judging->output.count; i++) {
        if (moves || hash_map_find(&failed, hash_integer((Hash){0}, judging->groups[i]))) {
            judging->groups[i] = GROUP_UNJUDGED;
            given_up++;
        }
    }
    return given_up;
}

static Rule choose_rule(const Judging *judging, const Tensor *tensor) {
    const Analysis *analysis = judging->analysis;
    // With one program and one lane, no order shows, though other configs will have several.
    bool is_in_doubt =
        !analysis->order_shows && analysis->runs[0].traces[judging->storage].takes_slots;
    assign_groups(judging, RULE_IN_PLACE, 0);
    bool is_in_place = runs_agree(judging, NULL);
    if (is_in_place && !is_in_doubt)
        return RULE_IN_PLACE;
    int64_t row = tensor->rank > 1 ? tensor->strides[tensor->rank - 2] : 0;
    for (Rule rule = row > 1 && !is_in_place ? RULE_COLUMNS : RULE_COUNTERS; rule < RULE_PARTLY;
         rule++) {
        assign_groups(judging, rule, (size_t)row);
        if (runs_agree(judging, NULL))
            return rule;
    }
    size_t by_counters = give_up_groups(judging, RULE_COUNTERS, 0);
    if (row > 1 && give_up_groups(judging, RULE_COLUMNS, (size_t)row) > by_counters)
        give_up_groups(judging, RULE_COUNTERS, 0);
    return RULE_PARTLY;
}

// Returns whether any element of the storage is still compared.
static bool judge_storage(Analysis *analysis, int index, ReferenceDataStorage *storage,
                          const CaseTensor *tensor, Text *notes) {
    bool traced = false;
    for (int run = 0; run < ORDER_COUNT; run++)
        traced |= any_counter(analysis->runs[run].traces[index].counters, storage->count);
    if (!traced)
        return true;
    uint32_t *groups = ARENA_ARRAY(analysis->arena, uint32_t, storage->count);
    Judging judging = {
        analysis, index,
        (GroupedOutput){storage->dtype, storage->count, groups, storage->values,
                        tensor->tolerance.given ? NULL : storage->bounds, tensor->tolerance},
        groups,
        arena_allocate(analysis->arena, analysis->interpreted->tuned->storages[index].bytes)};
    Rule rule = choose_rule(&judging, &tensor->tensor);
    if (rule == RULE_IN_PLACE)
        return true;
    storage->groups = groups;
    storage->order.moves = rule == RULE_ANYWHERE;
    const CounterTrace *trace = &analysis->runs[0].traces[index];
    const void **runs = ARENA_ARRAY(analysis->arena, const void *, ORDER_COUNT);
    for (int run = 0; run < ORDER_COUNT; run++)
        runs[run] = analysis->runs[run].values[index];
    LIST_PUSH(
        analysis->arena, &analysis->unordered,
        (UnorderedOutput){tensor->name, storage, judging.output,
                          rule == RULE_WHOLE || rule == RULE_ANYWHERE ? NULL : trace->counters,
                          trace->is_placed, runs});
    size_t unjudged = 0, written = 0;
    for (size_t i = 0; i < storage->count; i++) {
        written += bound_is_written(storage->bounds[i]);
        unjudged += bound_is_written(storage->bounds[i]) && groups[i] == GROUP_UNJUDGED;
    }
    storage->order.is_unjudged = trace->is_placed && unjudged && unjudged == written;
    text_format(notes, "'%s' depends on the order of atomics, so ", tensor->name);
    if (unjudged)
        text_format(notes, "%zu of its %zu written elements are not compared\n", unjudged, written);
    else
        text_append(notes, "its values are compared in any order\n");
    return unjudged < written;
}

static bool order_shows(const Analysis *analysis) {
    const Case *tuned = analysis->interpreted->tuned;
    const TracedRun *first = &analysis->runs[0];
    for (int i = 0; i < tuned->storage_count; i++)
        for (int run = 1; first->values[i] && first->traces[i].takes_slots && run < ORDER_COUNT;
             run++)
            if (memcmp(first->values[i], analysis->runs[run].values[i], tuned->storages[i].bytes) !=
                0)
                return true;
    return false;
}

bool order_find_groups(InterpretedConfig *interpreted, double timeout,
                       ReferenceData *reference_data, Text *notes, Error *error) {
    const Case *tuned = interpreted->tuned;
    Analysis analysis = {.arena = notes->arena, .interpreted = interpreted};
    for (int i = 0; i < ORDER_COUNT; i++)
        TRY(trace_run(&analysis, i, reference_data, timeout, error));
    analysis.order_shows = order_shows(&analysis);
    const char *unjudged = NULL;
    bool any_judged = false;
    for (int i = 0; i < tuned->storage_count; i++) {
        ReferenceDataStorage *storage = &reference_data->storages[i];
        const CaseTensor *tensor =
            storage->written ? case_compared_tensor(tuned, i, storage->dtype) : NULL;
        if (tensor && judge_storage(&analysis, i, storage, tensor, notes))
            any_judged = true;
        else if (tensor)
            unjudged = tensor->name;
    }
    ties_find(analysis.unordered.items, analysis.unordered.count, ORDER_COUNT, analysis.order_shows,
              notes);
    return any_judged || !unjudged ||
           fail(error, ERROR_INPUT,
                "nothing can be verified: the values of '%s' depend on the order of atomics, and "
                "there is no other output",
                unjudged);
}
