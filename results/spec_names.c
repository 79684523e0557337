#include "results/spec_names.h"

#include "results/record.h"

#include <string.h>

static Hash key_of(const char *text) {
    return hash_string((Hash){0}, text);
}

static const char *find(const SpecNames *names, const char *file) {
    return hash_map_find(&names->by_file, key_of(file));
}

static bool is_taken(const SpecNames *names, const char *name, const char *file) {
    const char *owner = hash_map_find(&names->files, key_of(name));
    return owner && strcmp(owner, file) != 0;
}

static const char *give(SpecNames *names, const char *file, const char *name) {
    char *own = arena_string(names->arena, name);
    hash_map_put(names->arena, &names->files, key_of(name), arena_string(names->arena, file));
    if (!find(names, file))
        hash_map_put(names->arena, &names->by_file, key_of(file), own);
    return own;
}

// Puts at least one folder in front of the name's last part.
static const char *qualify(SpecNames *names, const char *file, const char *name) {
    const char *folder = path_folder(names->arena, file);
    name = path_name(name);
    do {
        name = arena_format(names->arena, "%s/%s", path_name(folder), name);
        folder = path_folder(names->arena, folder);
    } while (is_taken(names, name, file));
    return name;
}

// Two links to one file are two specs.
static const char *recall(const SpecNames *names, const char *file, const char *name) {
    const char *known = find(names, file);
    return known && strcmp(path_name(known), path_name(name)) == 0 ? known : NULL;
}

void spec_names_settle(SpecNames *names, Runs runs) {
    for (int i = 0; i < runs.count; i++) {
        Run *run = runs.items[i];
        const char *file = run->spec_file;
        if (file && is_taken(names, run->spec, file)) {
            const char *known = recall(names, file, run->spec);
            run_set_spec(run, known ? known : qualify(names, file, run->spec));
        }
        if (file && !hash_map_find(&names->files, key_of(run->spec)))
            give(names, file, run->spec);
    }
}

void spec_names_assign(SpecNames *names, Spec *const *specs, int count) {
    HashMap seen = {0}, shared = {0};
    for (int i = 0; i < count; i++) {
        Hash key = key_of(specs[i]->name);
        hash_map_put(names->arena, hash_map_find(&seen, key) ? &shared : &seen, key, specs[i]);
    }
    for (int i = 0; i < count; i++) {
        Spec *spec = specs[i];
        const char *file = path_absolute(names->arena, spec->path);
        const char *name = recall(names, file, spec->name);
        if (!name &&
            (hash_map_find(&shared, key_of(spec->name)) || is_taken(names, spec->name, file)))
            name = qualify(names, file, spec->name);
        spec->name = give(names, file, name ? name : spec->name);
    }
}

void spec_names_look_up(Arena *arena, Runs runs, Spec *const *specs, int count) {
    HashMap given = {0};
    for (int i = 0; i < count; i++)
        hash_map_put(arena, &given, key_of(path_absolute(arena, specs[i]->path)), specs[i]);
    Runs own = {0};
    for (int i = 0; i < runs.count; i++)
        if (runs.items[i]->spec_file && hash_map_find(&given, key_of(runs.items[i]->spec_file)))
            LIST_PUSH(arena, &own, runs.items[i]);
    SpecNames names = {.arena = arena};
    spec_names_settle(&names, own);
    spec_names_assign(&names, specs, count);
}
