#include "runner/device/repeat.h"

#include <stdio.h>

enum { LAUNCHES = 4 };

static bool hash_outputs(const Reference *reference, Hash *hash, Error *error) {
    const Workspace *workspace = reference->workspace;
    *hash = (Hash){0};
    bool hashed = true;
    for (int i = 0; hashed && i < workspace->tuned->storage_count; i++) {
        if (!reference->outputs[i].expected)
            continue;
        Arena arena = {0};
        const void *data = buffer_download(workspace->device, &arena, workspace->live[i], error);
        hashed = data != NULL;
        if (hashed)
            *hash = hash_bytes(*hash, data, workspace->tuned->storages[i].bytes);
        arena_release(&arena);
    }
    return hashed;
}

bool repeat_candidate(const Reference *reference, Executable *executable, const Watch *watch,
                      OutputBits *bits, Error *error) {
    *bits = (OutputBits){.known = true};
    for (int launch = 0; launch < LAUNCHES && !bits->why_varies[0]; launch++) {
        Hash hash;
        TRY(workspace_restore_all(reference->workspace, error) &&
            watch_run(watch, executable, RUN_ALL, error) && hash_outputs(reference, &hash, error));
        if (launch == 0)
            bits->hash = hash;
        else if (!hash_equal(hash, bits->hash))
            snprintf(bits->why_varies, sizeof bits->why_varies, "two launches gave different bits");
    }
    return true;
}
