// Leaves at most `max_variants` different winners among the cases of each spec.
//
// A tune times most configs only roughly, and a search may not try them at every shape. So its
// times only draw up a *shortlist*, which is then verified and timed in full at every shape, beside
// that shape's own fastest. The choice and its slowdowns rest on those times.
#include "results/results.h"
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

static Group group_at(const Coordinator *coordinator, int first) {
    Group group = {&coordinator->queue.items[first], 0};
    while (first + group.count < coordinator->queue.count &&
           group.queue[group.count].spec == group.queue[0].spec)
        group.count++;
    return group;
}

static json_t *config_of(const json_t *timed) {
    return json_object_get(timed, "config");
}

static json_t *fastest_of(const json_t *run) {
    json_t *fastest = json_object_get(json_object_get(run, "variants"), "fastest");
    return fastest ? fastest : json_object_get(run, "winner");
}

static int number_config(Table *table, json_t *config) {
    Hash key = results_hash(config);
    int *number = hash_map_find(&table->numbers, key);
    if (number)
        return *number;
    number = arena_copy(&table->arena, &table->configs.count, sizeof *number);
    hash_map_put(&table->arena, &table->numbers, key, number);
    LIST_PUSH(&table->arena, &table->configs, config);
    return *number;
}

// `rows` has a list for each case, of objects with a config and perhaps a time.
static Table table_make(const json_t *rows) {
    Table table = {0};
    size_t row, at;
    json_t *list, *timed;
    json_array_foreach (rows, row, list)
        json_array_foreach (list, at, timed)
            if (json_get_number(timed, "time_us") > 0)
                number_config(&table, config_of(timed));
    size_t width = (size_t)table.configs.count;
    float *slowdowns = ARENA_ARRAY(&table.arena, float, json_array_size(rows) * width);
    json_array_foreach (rows, row, list) {
        double least = INFINITY;
        json_array_foreach (list, at, timed) {
            if (json_get_number(timed, "time_us") > 0)
                least = fmin(least, json_get_number(timed, "time_us"));
        }
        for (size_t i = 0; i < width; i++)
            slowdowns[row * width + i] = INFINITY;
        json_array_foreach (list, at, timed) {
            if (json_get_number(timed, "time_us") > 0)
                slowdowns[row * width + (size_t)number_config(&table, config_of(timed))] =
                    (float)(json_get_number(timed, "time_us") / least);
        }
    }
    table.cover = (CoverTable){slowdowns, (int)json_array_size(rows), table.configs.count};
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
    return config_of(json_object_get(queued->run, "winner")) != NULL;
}

static bool is_settled(Group group) {
    for (int i = 0; i < group.count; i++)
        TRY(json_object_get(group.queue[i].run, "unchanged") &&
            json_object_get(group.queue[i].run, "variants"));
    return true;
}

static void plan_group(Group group, int limit) {
    json_t *rows = json_array(), *common = json_array();
    for (int i = 0; i < group.count; i++) {
        const json_t *run = group.queue[i].run;
        if (!has_winner(&group.queue[i]))
            continue;
        json_t *row = json_pack("[O, O]", json_object_get(run, "winner"), fastest_of(run));
        json_array_extend(row, json_object_get(run, "candidates"));
        json_array_append_new(rows, row);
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
        add_once(queued->shortlist, config_of(fastest_of(queued->run)));
    }
    arena_release(&table.arena);
    json_decref(common);
    json_decref(rows);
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
static json_t *find_fastest(const json_t *candidates, const json_t *among) {
    json_t *fastest = NULL, *candidate, *config;
    size_t at, other;
    json_array_foreach (candidates, at, candidate) {
        double time = json_get_number(candidate, "time_us");
        bool eligible = !among;
        json_array_foreach (among, other, config) {
            eligible |= json_equal(config, config_of(candidate));
        }
        if (eligible && time > 0 && (!fastest || time < json_get_number(fastest, "time_us")))
            fastest = candidate;
    }
    return fastest;
}

static void set_winner(QueuedCase *queued, const json_t *chosen, int limit) {
    static const char *const fields[] = {"config",  "time_us", "low_us",
                                         "high_us", "samples", "binary_hash"};
    const json_t *candidates = json_object_get(queued->shortlist_run, "candidates");
    const json_t *fastest = find_fastest(candidates, NULL);
    const json_t *serving = find_fastest(candidates, chosen);
    json_t *winner = serving ? json_object() : json_null();
    for (int i = 0; serving && i < COUNT_OF(fields); i++)
        json_object_set(winner, fields[i], json_object_get(serving, fields[i]));
    double slowdown = json_get_number(serving, "time_us") / json_get_number(fastest, "time_us");
    json_object_set_new(queued->run, "winner", winner);
    const char *compiler = json_get_string(config_of(serving), COMPILER_TUNABLE);
    json_object_set(queued->run, "compiler",
                    (json_t *)run_find_compiler(queued->shortlist_run, compiler));
    json_object_del(queued->run, "unchanged");
    json_object_set_new(queued->run, "variants",
                        json_pack("{s:i, s:o*, s:{s:O*, s:O*}}", "max", limit, "slowdown",
                                  serving ? json_real(round(slowdown * 1000) / 1000) : NULL,
                                  "fastest", "config", config_of(fastest), "time_us",
                                  json_object_get(fastest, "time_us")));
}

static void conclude_group(Group group, int limit) {
    json_t *rows = json_array(), *chosen = json_array();
    for (int i = 0; i < group.count; i++)
        json_array_append(rows, json_object_get(group.queue[i].shortlist_run, "candidates"));
    Table table = table_make(rows);
    add_cover(chosen, &table, limit);
    for (int i = 0; i < group.count; i++)
        if (group.queue[i].shortlist_run)
            set_winner(&group.queue[i], chosen, limit);
    arena_release(&table.arena);
    json_decref(chosen);
    json_decref(rows);
}

void shortlists_conclude(Coordinator *coordinator) {
    for (int first = 0; first < coordinator->queue.count;) {
        Group group = group_at(coordinator, first);
        conclude_group(group, coordinator->options.max_variants);
        first += group.count;
    }
}
