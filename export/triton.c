#include "base/embed.h"
#include "export/formats.h"
#include "spec/reader.h"

#include <string.h>

EMBED_TEXT(triton_module, "export/triton_module.py.in");

static const char *const launch_options[] = {"num_warps", "num_stages", "num_ctas", "maxnreg"};

// JSON's numbers and escapes are Python's too.
static void write_value(Text *out, const json_t *value) {
    const char *string = json_string_value(value);
    DType dtype;
    if (json_is_array(value)) {
        text_append(out, "(");
        for (size_t i = 0; i < json_array_size(value); i++) {
            write_value(out, json_array_get(value, i));
            text_append(out, ",");
        }
        text_append(out, ")");
    } else if (json_is_null(value) || json_is_boolean(value)) {
        text_append(out, json_is_null(value) ? "None" : json_is_true(value) ? "True" : "False");
    } else if (string && strncmp(string, "tl.", 3) == 0 && dtype_parse(string + 3, &dtype)) {
        text_append(out, string);
    } else {
        text_append(out, json_line(out->arena, value));
    }
}

static void write_string(Text *out, const char *string) {
    json_t *value = json_lossy_string(string);
    text_append(out, json_line(out->arena, value));
    json_decref(value);
}

static void write_dictionary(Text *out, json_t *object) {
    int count = 0;
    text_append(out, "{");
    EACH_MEMBER(object, name, value) {
        text_append(out, count++ ? ", " : "");
        write_string(out, name);
        text_append(out, ": ");
        write_value(out, value);
    }
    text_append(out, "}");
}

static void write_config(Text *out, const TritonWinner *winner) {
    json_t *config = format_plain_config(winner);
    Text options = {.arena = out->arena};
    for (int i = 0; i < COUNT_OF(launch_options); i++) {
        const json_t *value = json_object_get(config, launch_options[i]);
        if (!value)
            continue;
        text_format(&options, ", %s=", launch_options[i]);
        write_value(&options, value);
        json_object_del(config, launch_options[i]);
    }
    text_append(out, "triton.Config(");
    write_dictionary(out, config);
    text_format(out, "%s)", text_string(&options));
    json_decref(config);
}

bool triton_export(FormatExport *export, Error *error) {
    TritonWinners winners = {0};
    TRY(format_winners_for_triton(export, &winners, error));
    Text *out = format_add_file(export, "strop_configs.py");
    static const char marker[] = "    # ROWS\n";
    const char *rows = strstr(triton_module, marker);
    text_append_bytes(out, triton_module, (size_t)(rows - triton_module));
    for (int i = 0; i < winners.count; i++) {
        const Run *run = winners.items[i].run;
        text_append(out, "    (");
        write_string(out, run->spec);
        text_append(out, ", ");
        write_string(out, run->device.name);
        text_append(out, ", ");
        write_dictionary(out, run->shape);
        text_append(out, ",\n     ");
        write_config(out, &winners.items[i]);
        text_append(out, "),\n");
    }
    text_append(out, rows + strlen(marker));
    return true;
}
