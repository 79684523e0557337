#include "reports/format.h"

#include <math.h>
#include <string.h>

const char *format_value(Arena *arena, const json_t *value) {
    if (json_is_string(value))
        return json_string_value(value);
    if (!value || json_is_null(value))
        return "None";
    if (json_is_boolean(value))
        return json_is_true(value) ? "True" : "False";
    if (json_is_integer(value))
        return arena_format(arena, "%lld", json_integer_value(value));
    return json_line(arena, value);
}

const char *format_settings(Arena *arena, json_t *object) {
    Text text = {.arena = arena};
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value) {
        const char *parts[] = {text.length ? "," : "", name, "=", format_value(arena, value)};
        for (int i = 0; i < COUNT_OF(parts); i++)
            text_append(&text, parts[i]);
    }
    return text_string(&text);
}

const char *format_time(Arena *arena, double time_us) {
    if (time_us <= 0)
        return "";
    if (time_us >= 1e4)
        return arena_format(arena, "%.*f ms", time_us < 1e5 ? 2 : 1, time_us / 1e3);
    return arena_format(arena, "%.*f µs", (time_us < 100) + (time_us < 1000), time_us);
}

const char *format_change(Arena *arena, double ratio) {
    if (ratio >= 10)
        return arena_format(arena, "×%.3g", ratio);
    return arena_format(arena, "%+.1f%%", round((ratio - 1) * 1000) / 10 + 0.0); // never -0.0
}

const char *format_commit(Arena *arena, const char *full) {
    if (!full)
        return "";
    int digits = (int)strspn(full, "0123456789abcdef");
    return digits > 8 ? arena_format(arena, "%.8s%s", full, full + digits) : full;
}

void format_json(json_t *document, int depth, Text *out) {
    json_write(out, document, depth);
    text_append(out, "\n");
    json_decref(document);
}

const char *format_case(Arena *arena, const Run *run) {
    const char *shape = format_settings(arena, run->shape), *own = run->own_arguments;
    return arena_format(arena, "%s%s%s%s", run->spec, *shape ? " " : "", shape,
                        *own ? arena_format(arena, " (%s)", format_commit(arena, own)) : "");
}

const char *format_winning_config(Arena *arena, const Run *run) {
    return run_winning_config(run) ? format_settings(arena, run->winner->config) : NULL;
}
