#include "spec/cuda_source.h"

#include "base/decode.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>

enum { MAX_SOURCE_BYTES = 64 << 20 };

static bool is_in_word(char letter) {
    return isalnum((unsigned char)letter) || letter == '_';
}

size_t cuda_word_length(const char *text) {
    size_t length = 0;
    while (is_in_word(text[length]) && !isdigit((unsigned char)*text))
        length++;
    return length;
}

static const char *find_word(const char *code, const char *from, const char *word) {
    size_t length = strlen(word);
    for (const char *at = from; length && (at = strstr(at, word)); at += length)
        if ((at == code || !is_in_word(at[-1])) && !is_in_word(at[length]))
            return at;
    return NULL;
}

bool cuda_mentions(const char *code, const char *word) {
    return find_word(code, code, word) != NULL;
}

// Of the comment or the quoted text that starts here; 0 if neither does.
static size_t prose_length(const char *at) {
    if (at[0] == '/' && at[1] == '/')
        return strcspn(at, "\n");
    if (at[0] == '/' && at[1] == '*') {
        const char *end = strstr(at + 2, "*/");
        return end ? (size_t)(end + 2 - at) : strlen(at);
    }
    if (*at != '"' && *at != '\'')
        return 0;
    size_t length = 1;
    while (at[length] && at[length] != *at && at[length] != '\n')
        length += at[length] == '\\' && at[length + 1] ? 2 : 1;
    return at[length] == *at ? length + 1 : 1;
}

static char *blank_prose(Arena *arena, const char *text) {
    char *code = arena_string(arena, text);
    for (char *at = code; *at;) {
        size_t length = prose_length(at);
        memset(at, ' ', length);
        at += length ? length : 1;
    }
    return code;
}

typedef struct {
    Arena *arena;
    PathList folders;
    Text code;
    CudaSource *source;
} Gathering;

// `quoted` follows the word "include". NULL if it names no file.
static const char *included_name(Arena *arena, const char *quoted) {
    quoted += strspn(quoted, " \t");
    if (*quoted != '"' && *quoted != '<')
        return NULL;
    return arena_substring(arena, quoted + 1, strcspn(quoted + 1, "\">\n"));
}

static const char *find_header(Gathering *gathering, const char *includer, const char *name) {
    Arena *arena = gathering->arena;
    for (int i = -1; i < gathering->folders.count; i++) {
        const char *folder = i < 0 ? path_folder(arena, includer) : gathering->folders.items[i];
        const char *path = path_join(arena, folder, name);
        if (file_exists(path) && !folder_exists(path))
            return path_absolute(arena, path);
    }
    return NULL;
}

// `name` is what a header is included by, and NULL for the kernel's own file.
static const char *read_text(Gathering *gathering, const char *path, const char *name,
                             Error *error) {
    Arena *arena = gathering->arena;
    CudaSource *source = gathering->source;
    size_t bytes = 0;
    const char *data = file_read(arena, path, MAX_SOURCE_BYTES, &bytes, error);
    if (!data)
        return NULL;
    Decoded decoded = decode_text(arena, path, data, bytes, NULL);
    if (decoded.flaw.kind)
        LIST_PUSH(arena, &source->warnings, arena_string(arena, decoded.flaw.message));
    // NVRTC does not end a line at a lone carriage return.
    if (!strchr(decoded.text, '\n'))
        for (char *at = decoded.text; (at = strchr(at, '\r'));)
            *at = '\n';
    if (name && strcmp(decoded.text, data) != 0) {
        LIST_PUSH(arena, &source->header_names, name);
        LIST_PUSH(arena, &source->header_texts, decoded.text);
    }
    return decoded.text;
}

static const char *gather(Gathering *gathering, const char *path, const char *name, Error *error) {
    CudaSource *source = gathering->source;
    const char *text = read_text(gathering, path, name, error);
    if (!text)
        return NULL;
    const char *code = blank_prose(gathering->arena, text);
    LIST_PUSH(gathering->arena, &source->files, path);
    source->hash = hash_string(source->hash, text);
    text_format(&gathering->code, "%s\n;", code);
    for (const char *at = code; (at = find_word(code, at, "include"));) {
        at += strlen("include");
        const char *included = included_name(gathering->arena, text + (at - code));
        const char *header = included ? find_header(gathering, path, included) : NULL;
        if (header && !path_list_has(source->files, header) &&
            !gather(gathering, header, included, error))
            return NULL;
    }
    return text;
}

bool cuda_source_read(Arena *arena, const char *path, PathList folders, CudaSource *source,
                      Error *error) {
    *source = (CudaSource){.path = path};
    Gathering gathering = {arena, folders, {.arena = arena}, source};
    source->text = gather(&gathering, path, NULL, error);
    source->code = text_string(&gathering.code);
    return source->text != NULL;
}

// Just past the opening bracket of the kernel's parameter list, or NULL.
static const char *find_list(const char *code, const char *function) {
    for (const char *at = code; (at = find_word(code, at, "__global__")); at++) {
        const char *name = find_word(code, at, function);
        if (!name)
            break;
        const char *bracket = name + strlen(function);
        bracket += strspn(bracket, " \t\r\n");
        if (*bracket == '(' && name < at + strcspn(at, "{;"))
            return bracket + 1;
    }
    return NULL;
}

// Its name is the last of its words outside brackets and before a default. Returns where it ends.
static const char *read_parameter(Arena *arena, const char *at, const char **name, int *words) {
    bool in_default = false;
    for (int depth = 0; *at && *at != '#' && (depth || !strchr(",)", *at));) {
        size_t length = cuda_word_length(at);
        if (length && !depth && !in_default) {
            *name = arena_substring(arena, at, length);
            ++*words;
        }
        in_default |= !depth && *at == '=';
        depth += (strchr("([<", *at) != NULL) - (strchr(")]>", *at) != NULL);
        at += length ? length : 1;
    }
    return at;
}

bool cuda_source_parameters(Arena *arena, const CudaSource *source, const char *function,
                            PathList *names, Error *error) {
    const char *at = find_list(source->code, function);
    if (!at)
        return fail(error, ERROR_INPUT,
                    "%s declares no `__global__` function %s; if a macro hides it, list its "
                    "parameters under `parameters`%s%s",
                    path_name(source->path), function, source->warnings.count ? "\n" : "",
                    source->warnings.count ? source->warnings.items[0] : "");
    for (bool more = true; more; at++) {
        const char *name = "void";
        int words = 0;
        at = read_parameter(arena, at, &name, &words);
        if (*at == ')' && !names->count && strcmp(name, "void") == 0)
            return true;
        if (words < 2 || (*at != ',' && *at != ')'))
            return fail(error, ERROR_INPUT,
                        "cannot read the name of parameter %d of %s; list them under `parameters`",
                        names->count + 1, function);
        LIST_PUSH(arena, names, name);
        more = *at == ',';
    }
    return true;
}
