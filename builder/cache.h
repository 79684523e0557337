// The cache folder: builds, journals and reproducers, shared by any number of tuners.
//
// It needs no locks to stay sound, since an entry is named by all that went into it, is replaced
// atomically and carries a checksum. Anything in it may vanish at any time, and a cache that cannot
// be written costs time, never a result.
#pragma once

#include "base/hash.h"
#include "base/image.h"

typedef struct {
    const char *folder; // absolute
    int64_t limit_bytes;
    bool grew;
    Error trouble; // the first write that failed; ERROR_NONE if none did
} Cache;

// Reads STROP_CACHE and STROP_CACHE_MB. Creates nothing yet.
MUST_CHECK bool cache_open(Arena *arena, Cache *cache, Error *error);
// Notes a write, which failed if `error` is not NULL.
void cache_note_write(Cache *cache, const Error *error);

typedef struct {
    const Error *pruned; // why there is no image, or NULL
    KernelImage image;
    const char *listing; // stored in place of the image, or NULL
} CachedBuild;

// False if the entry is absent or damaged.
bool cache_load_build(const Cache *cache, Arena *arena, Hash key, CachedBuild *build);
void cache_store_build(Cache *cache, Hash key, const CachedBuild *build);

// Waits while another process or thread has claimed this build, so that a slow one is made once.
// A claim ends with its process at the latest, and is -1 if the cache cannot be written.
int cache_claim_build(const Cache *cache, Hash key);
void cache_end_claim(int claim);

// If the cache grew past its limit, removes what was used longest ago.
void cache_trim(const Cache *cache);
