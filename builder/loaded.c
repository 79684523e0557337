#include "builder/loaded.h"

bool loaded_image_open(LoadedImage *loaded, Device *device, Error *error) {
    HostEntry entry = NULL;
    if (loaded->image.binary_kind == BINARY_HOST_OBJECT) {
        loaded->module = cpu_load(&loaded->image, &entry, error);
        TRY(loaded->module);
    }
    loaded->kernel = device_load(device, &loaded->image, entry, error);
    return loaded->kernel;
}

void loaded_image_close(LoadedImage *loaded, Device *device) {
    if (loaded->kernel)
        device_unload(device, loaded->kernel);
    cpu_unload(loaded->module);
    *loaded = (LoadedImage){0};
}

static const LoadedImage *load_encoded(LoadedImages *images, Device *device, const Text *encoded,
                                       Error *error) {
    Hash key = hash_bytes((Hash){0}, encoded->data, encoded->length);
    LoadedImage *loaded = hash_map_find(&images->by_contents, key);
    if (loaded)
        return loaded;
    loaded = ARENA_NEW(&images->arena, LoadedImage);
    LIST_PUSH(&images->arena, &images->all, loaded);
    if (!image_decode(&images->arena, encoded->data, encoded->length, &loaded->image, error) ||
        !loaded_image_open(loaded, device, error))
        return NULL;
    hash_map_put(&images->arena, &images->by_contents, key, loaded);
    return loaded;
}

const LoadedImage *loaded_images_add(LoadedImages *images, Device *device, const KernelImage *image,
                                     Error *error) {
    Arena arena = {0};
    Text encoded = {.arena = &arena};
    KernelImage alone = *image;
    alone.later_count = 0;
    image_encode(&alone, &encoded);
    const LoadedImage *loaded = load_encoded(images, device, &encoded, error);
    arena_release(&arena);
    return loaded;
}

// The device finds its newest kernel soonest.
void loaded_images_close(LoadedImages *images, Device *device) {
    for (int i = images->all.count - 1; i >= 0; i--)
        loaded_image_close(images->all.items[i], device);
    arena_release(&images->arena);
    *images = (LoadedImages){0};
}
