// Leaves at most `max_variants` different winners among the cases of each spec.
//
// A tune times most configs only roughly, and a search may not try them at every shape. So its
// times only draw up a *shortlist*, which is then verified and timed in full at every shape, beside
// that shape's own fastest. The choice and its slowdowns rest on those times.
#include "tuner/coordinator/coordinator.h"
#include "tuner/search/cover.h"

#include <math.h>

// A shortlist has the likeliest choice, and those for a few variants more.
enum { MOST_SPARE_VARIANTS = 8 };

// The cases of one spec.
typedef struct {
    QueuedCase *queue;
    int count;
} Group;

// Each config's time at each case of a group, over the least there.
typedef struct {
    Arena arena;
    HashMap numbers; // of the configs
    LIST(json_t *) configs;
    CoverTable cover;
} Table;

typedef LIST(RunCandidates) Rows; // a row for each case

static Group group_at(const Coordinator *coordinator, int first) {
    Group group = {&coordinator->queue.items[first], 0};
    while (first + group.count < coordinator->queue.count &&
           group.queue[group.count].spec == group.queue[0].spec)
        group.count++;
    return group;
}

static int number_config(Table *table, json_t *config) {
    Hash key = run_literals_hash(config);
    int *number = hash_map_find(&table->numbers, key);
    if (number)
        return *number;
    number = arena_copy(&table->arena, &table->configs.count, sizeof *number);
    hash_map_put(&table->arena, &table->numbers, key, number);
    LIST_PUSH(&table->arena, &table->configs, config);
    return *number;
}

static Table table_make(Rows rows) {
    Table table = {0};
    for (int row = 0; row < rows.count; row++)
        for (int i = 0; i < rows.items[row].count; i++)
            if (rows.items[row].items[i].time.time_us > 0)
                number_config(&table, rows.items[row].items[i].config);
    size_t width = (size_t)table.configs.count;
    float *slowdowns = ARENA_ARRAY(&table.arena, float, (size_t)rows.count *width);
    for (int row = 0; row < rows.count; row++) {
        RunCandidates list = rows.items[row];
        float *own = slowdowns + (size_t)row * width;
        double least = INFINITY;
        for (int i = 0; i < list.count; i++)
            if (list.items[i].time.time_us > 0)
                least = fmin(least, list.items[i].time.time_us);
        for (size_t i = 0; i < width; i++)
            own[i] = INFINITY;
        for (int i = 0; i < list.count; i++)
            if (list.items[i].time.time_us > 0)
                own[number_config(&table, list.items[i].config)] =
                    (float)(list.items[i].time.time_us / least);
    }
    table.cover = (CoverTable){slowdowns, rows.count, table.configs.count};
    return table;
}

static void add_once(json_t *configs, json_t *config) {
    for (size_t i = 0; i < json_array_size(configs); i++)
        if (json_equal(json_array_get(configs, i), config))
            return;
    json_array_append(configs, config);
}

// Adds the table's best `limit` configs.
static void add_cover(json_t *configs, Table *table, int limit) {
    int *chosen = ARENA_ARRAY(&table->arena, int, table->configs.count);
    int count = cover_choose(&table->cover, limit, chosen);
    for (int i = 0; i < count; i++)
        add_once(configs, table->configs.items[chosen[i]]);
}

// ---- Planning

static bool has_winner(const QueuedCase *queued) {
    return run_winning_config(queued->run) != NULL;
}

static bool is_settled(Group group) {
    for (int i = 0; i < group.count; i++) {
        const Run *run = group.queue[i].run;
        if (!run || !run->unchanged || !run->variants.limited)
            return false;
    }
    return true;
}

static void plan_group(Group group, int limit) {
    Arena arena = {0};
    Rows rows = {0};
    json_t *common = json_array();
    for (int i = 0; i < group.count; i++) {
        const Run *run = group.queue[i].run;
        if (!has_winner(&group.queue[i]))
            continue;
        RunCandidates row = {0};
        LIST_PUSH(&arena, &row, *run->winner);
        LIST_PUSH(&arena, &row, *run_fastest(run));
        for (int k = 0; k < run->candidates.count; k++)
            LIST_PUSH(&arena, &row, run->candidates.items[k]);
        LIST_PUSH(&arena, &rows, row);
    }
    Table table = table_make(rows);
    add_cover(common, &table, limit);
    for (int more = 1; more <= MOST_SPARE_VARIANTS && limit < table.configs.count; more *= 2)
        add_cover(common, &table, limit + more);
    for (int i = 0; i < group.count; i++) {
        QueuedCase *queued = &group.queue[i];
        if (!has_winner(queued))
            continue;
        queued->shortlist = json_copy(common);
        add_once(queued->shortlist, run_fastest(queued->run)->config);
    }
    arena_release(&table.arena);
    json_decref(common);
    arena_release(&arena);
}

void shortlists_plan(Coordinator *coordinator) {
    for (int first = 0; first < coordinator->queue.count;) {
        Group group = group_at(coordinator, first);
        if (!is_settled(group))
            plan_group(group, coordinator->options.max_variants);
        first += group.count;
    }
}

// `where` may exclude at this shape what won at another.
static bool is_allowed(CaseTuning *tuning, const json_t *config) {
    json_t *plain = json_copy((json_t *)config);
    if (!case_declares(tuning->tuned, SCHEDULE_OPTION))
        json_object_del(plain, SCHEDULE_OPTION);
    Arguments values;
    Error ignored;
    bool allowed = literals_from_json(&tuning->arena, plain, &values, &ignored) &&
                   points_find(&tuning->points, values) >= 0;
    json_decref(plain);
    return allowed;
}

Candidate *shortlists_next(CaseTuning *tuning) {
    Coordinator *coordinator = tuning->coordinator;
    const json_t *shortlist = coordinator->queue.items[tuning->number].shortlist;
    while ((size_t)tuning->shortlisted < json_array_size(shortlist)) {
        const json_t *config = json_array_get(shortlist, (size_t)tuning->shortlisted);
        Candidate candidate = {.point = tuning->shortlisted++};
        Error ignored;
        if (is_allowed(tuning, config) &&
            literals_from_json(&tuning->arena, config, &candidate.config, &ignored)) {
            LIST_PUSH(&tuning->arena, &tuning->candidates,
                      arena_copy(&tuning->arena, &candidate, sizeof candidate));
            return tuning->candidates.items[tuning->candidates.count - 1];
        }
        coordinator->progress.candidates--;
    }
    tuning->proposed_all = true;
    return NULL;
}

// ---- Choosing

// The fastest of the candidates; with `among`, only of those configs. NULL if none was timed.
static const RunCandidate *find_fastest(RunCandidates candidates, const json_t *among) {
    const RunCandidate *fastest = NULL;
    for (int i = 0; i < candidates.count; i++) {
        const RunCandidate *candidate = &candidates.items[i];
        double time = candidate->time.time_us;
        bool eligible = !among;
        for (size_t k = 0; k < json_array_size(among); k++)
            eligible |= json_equal(json_array_get(among, k), candidate->config);
        if (eligible && time > 0 && (!fastest || time < fastest->time.time_us))
            fastest = candidate;
    }
    return fastest;
}

static void set_winner(QueuedCase *queued, const json_t *chosen, int limit) {
    const Run *timed = queued->shortlist_run;
    const RunCandidate *winner = find_fastest(timed->candidates, chosen);
    const char *compiler = winner ? json_get_string(winner->config, COMPILER_TUNABLE) : "";
    run_set_compiler(queued->run, run_find_compiler(timed, compiler));
    run_set_variant_winner(queued->run, limit, winner, find_fastest(timed->candidates, NULL));
}

static void conclude_group(Group group, int limit) {
    Arena arena = {0};
    Rows rows = {0};
    json_t *chosen = json_array();
    for (int i = 0; i < group.count; i++)
        if (group.queue[i].shortlist_run)
            LIST_PUSH(&arena, &rows, group.queue[i].shortlist_run->candidates);
    Table table = table_make(rows);
    add_cover(chosen, &table, limit);
    for (int i = 0; i < group.count; i++)
        if (group.queue[i].shortlist_run)
            set_winner(&group.queue[i], chosen, limit);
    arena_release(&table.arena);
    json_decref(chosen);
    arena_release(&arena);
}

void shortlists_conclude(Coordinator *coordinator) {
    for (int first = 0; first < coordinator->queue.count;) {
        Group group = group_at(coordinator, first);
        conclude_group(group, coordinator->options.max_variants);
        first += group.count;
    }
}
