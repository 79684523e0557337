#include "reports/charts.h"

#include "base/text.h"
#include "reports/escape.h"

#include <math.h>
#include <string.h>

// In the units of the view box.
enum { WIDTH = 340, LEFT = 58, RIGHT = 332, TOP = 8, ROW = 20, MAX_ROWS = 16 };

// Logarithmic: `low` is drawn at `from`, and `high` at `to`.
typedef struct {
    double low, high;
    double from, to;
} Scale;

static double place(Scale scale, double value) {
    double share = log(value / scale.low) / log(scale.high / scale.low);
    return scale.from + (scale.to - scale.from) * fmax(0, fmin(1, share));
}

static double value_at(Scale scale, double share) {
    return scale.low * pow(scale.high / scale.low, share);
}

static void begin_chart(Text *out, const char *title, int height) {
    const char *safe = escape_markup(out->arena, title);
    text_format(out, "<div><h3>%s</h3><svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">",
                safe, WIDTH, height, safe);
}

static void end_chart(Text *out, const char *caption) {
    text_format(out, "</svg><p class=\"note\">%s</p></div>\n", escape_markup(out->arena, caption));
}

// Cuts `text` to `room` characters.
static void put_label(Text *out, double x, double y, const char *anchor, int room,
                      const char *text) {
    size_t bytes = 0;
    for (int shown = 0; text[bytes] && (shown < room || continues_character(text[bytes])); bytes++)
        shown += !continues_character(text[bytes]);
    text_format(out, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">%s%s</text>", x, y, anchor,
                escape_markup(out->arena, arena_substring(out->arena, text, bytes)),
                text[bytes] ? "…" : "");
}

static void put_line(Text *out, const char *style, double x, double y, double to_x, double to_y) {
    text_format(out, "<path class=\"%s\" d=\"M%.1f %.1fL%.1f %.1f\"/>", style, x, y, to_x, to_y);
}

static void put_box(Text *out, const char *style, double x, double y, double width, double height,
                    const char *tip) {
    text_format(out,
                "<rect class=\"%s\" x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\">"
                "<title>%s</title></rect>",
                style, x, y, width, height, escape_markup(out->arena, tip));
}

static void put_dot(Text *out, const char *style, double x, double y, double radius,
                    const char *tip) {
    text_format(out,
                "<circle class=\"%s\" cx=\"%.1f\" cy=\"%.1f\" r=\"%g\"><title>%s</title></circle>",
                style, x, y, radius, escape_markup(out->arena, tip));
}

void chart_spread(const CaseSummary *summary, Text *out) {
    enum { BINS = 30, BOTTOM = 100, START = 26 };
    if (summary->timed.count < 2)
        return;
    Arena *arena = out->arena;
    double best = summary->timed.items[0].time_us;
    double worst = summary->timed.items[summary->timed.count - 1].time_us;
    Scale scale = {best, fmax(worst, 1.1 * best), 0, BINS};
    int counts[BINS] = {0};
    int most = 1;
    int near = 0;
    for (int i = 0; i < summary->timed.count; i++) {
        int bin = (int)fmin(place(scale, summary->timed.items[i].time_us), BINS - 1);
        most = ++counts[bin] > most ? counts[bin] : most;
        near += summary->timed.items[i].time_us <= 1.05 * best;
    }
    begin_chart(out, "Spread of candidates", BOTTOM + 18);
    double width = (double)(RIGHT - START) / BINS;
    put_line(out, "rule", START, TOP + 6, RIGHT, TOP + 6);
    put_label(out, START, TOP + 2, "start", 20, arena_format(arena, "%d", most));
    for (int bin = 0; bin < BINS; bin++) {
        double height = fmax(1.5, (double)(BOTTOM - TOP - 6) * counts[bin] / most);
        if (counts[bin])
            put_box(out, bin ? "bar" : "mark", START + bin * width, BOTTOM - height, width - 1,
                    height,
                    arena_format(arena, "%d from %s", counts[bin],
                                 format_time(arena, value_at(scale, (double)bin / BINS))));
    }
    put_line(out, "axis", START, BOTTOM, RIGHT, BOTTOM);
    static const char *const anchors[] = {"start", "middle", "end"};
    for (int tick = 0; tick < 3; tick++)
        put_label(out, START + (RIGHT - START) * tick / 2.0, BOTTOM + 14, anchors[tick], 20,
                  format_time(arena, value_at(scale, tick / 2.0)));
    end_chart(out, arena_format(arena, "%d of %d within 5%% of the best; the median takes %.2f×.",
                                near, summary->timed.count,
                                summary->timed.items[summary->timed.count / 2].time_us / best));
}

// Of a tunable with very many values, those with the best times are drawn.
static bool is_drawn(const Effect *effect, int level) {
    int better = 0;
    double own = effect->levels.items[level].best_us;
    for (int other = 0; other < effect->levels.count && better < MAX_ROWS; other++)
        better += effect->levels.items[other].best_us < own ||
                  (effect->levels.items[other].best_us == own && other < level);
    return better < MAX_ROWS;
}

void chart_effect(const CaseSummary *summary, const Effect *effect, Text *out) {
    Arena *arena = out->arena;
    double best = summary->timed.items[0].time_us;
    // One scale for all tunables of a case, so that their charts compare.
    Scale scale = {best, 1.1 * best, LEFT + 14, RIGHT - 52};
    for (int i = 0; i < summary->effects.count; i++)
        for (int level = 0; level < summary->effects.items[i].levels.count; level++)
            scale.high = fmax(scale.high, summary->effects.items[i].levels.items[level].median_us);
    int rows = (int)fmin(effect->levels.count, MAX_ROWS);
    begin_chart(out, arena_format(arena, "Effect of %s", effect->tunable), rows * ROW);
    put_line(out, "axis", scale.from, 0, scale.from, rows * ROW);
    for (int index = 0, y = ROW / 2; index < effect->levels.count; index++) {
        if (!is_drawn(effect, index))
            continue;
        const EffectLevel *level = &effect->levels.items[index];
        const char *tip = arena_format(arena, "%s=%s: best %s, median %s of %d", effect->tunable,
                                       level->value, format_time(arena, level->best_us),
                                       format_time(arena, level->median_us), level->count);
        double from = place(scale, level->best_us);
        put_label(out, LEFT + 4, y + 4, "end", 9, level->value);
        put_line(out, "rule", scale.from, y, scale.to, y);
        put_box(out, "bar", from, y - 3, place(scale, level->median_us) - from, 6, tip);
        put_dot(out, "mark", from, y, 4, tip);
        put_label(out, RIGHT, y + 4, "end", 9,
                  level->best_us == best ? "best" : format_change(arena, level->best_us / best));
        y += ROW;
    }
    end_chart(out, rows < effect->levels.count ? arena_format(arena, "The best %d of %d values.",
                                                              rows, effect->levels.count)
                                               : "");
}

static const char *name_of_run(Arena *arena, const Run *run, int index) {
    if (run->commit)
        return format_commit(arena, run->commit);
    return run->date ? arena_format(arena, "%.10s", run->date)
                     : arena_format(arena, "run %d", index + 1);
}

void chart_history(const CaseSummary *summary, Text *out) {
    enum { BOTTOM = 100 };
    int count = summary->history.count;
    if (count < 2)
        return;
    Arena *arena = out->arena;
    const Run *const *history = summary->history.items;
    Scale scale = {INFINITY, 0, BOTTOM, TOP};
    for (int i = 0; i < count; i++) {
        scale.low = fmin(scale.low, run_time_us(history[i]) / 1.03);
        scale.high = fmax(scale.high, run_time_us(history[i]) * 1.03);
    }
    begin_chart(out, format_case(arena, summary->latest), BOTTOM + 18);
    for (int tick = 0; tick < 3; tick++) {
        double value = value_at(scale, tick / 2.0);
        put_line(out, "rule", LEFT, place(scale, value), RIGHT, place(scale, value));
        put_label(out, LEFT - 4, place(scale, value) + 4, "end", 10, format_time(arena, value));
    }
    double step = (double)(RIGHT - LEFT - 12) / (count - 1);
    text_append(out, "<polyline class=\"stroke trace\" points=\"");
    for (int i = 0; i < count; i++)
        text_format(out, "%.1f,%.1f ", LEFT + 6 + i * step, place(scale, run_time_us(history[i])));
    text_append(out, "\"/>");
    for (int i = 0, next = 0; i < count; i++) {
        const char *style = NULL;
        if (next < summary->steps.count && summary->steps.items[next].index == i)
            style = summary->steps.items[next++].ratio > 1 ? "dot slower" : "dot faster";
        if (style || step >= 5)
            put_dot(out, style ? style : "mark", LEFT + 6 + i * step,
                    place(scale, run_time_us(history[i])), style ? 5 : 2.5,
                    arena_format(arena, "%s: %s", name_of_run(arena, history[i], i),
                                 format_time(arena, run_time_us(history[i]))));
    }
    put_label(out, LEFT, BOTTOM + 15, "start", 16, name_of_run(arena, history[0], 0));
    put_label(out, RIGHT, BOTTOM + 15, "end", 16,
              name_of_run(arena, history[count - 1], count - 1));
    end_chart(out, summary->latest->device.name);
}

// Of dense fp16 products on tensor cores at the highest clock; 0 if that is not known.
static double rated_flops(const Run *run) {
    static const int per_cycle[][2] = {{80, 2048}, {86, 1024},  {89, 1024},
                                       {90, 4096}, {100, 8192}, {120, 1024}};
    for (int i = 0; i < COUNT_OF(per_cycle); i++)
        if (per_cycle[i][0] == run->device.architecture)
            return (double)per_cycle[i][1] * run->device.processors *
                   run->device.health.max_clock_mhz * 1e6;
    return 0;
}

// The device's peaks: rated, else the best that any case reached.
typedef struct {
    double flops, bytes;
    bool flops_rated, bytes_rated;
} Roofs;

static Roofs find_roofs(const CaseSummary *cases, int count) {
    Roofs rated = {0};
    Roofs seen = {0};
    for (const CaseSummary *item = cases; item < cases + count; item++) {
        rated.flops = fmax(rated.flops, rated_flops(item->latest));
        rated.bytes = fmax(rated.bytes, item->latest->device.bytes_per_second);
        seen.flops = fmax(seen.flops, item->flops_per_second);
        seen.bytes = fmax(seen.bytes, item->bytes_per_second);
        if (item->flops_per_byte > 0)
            seen.bytes = fmax(seen.bytes, item->flops_per_second / item->flops_per_byte);
    }
    return (Roofs){rated.flops > 0 ? rated.flops : seen.flops,
                   rated.bytes > 0 ? rated.bytes : seen.bytes, rated.flops > 0, rated.bytes > 0};
}

static void put_decades(Text *out, Scale across, Scale up) {
    int stride = 1 + (int)(log10(across.high / across.low) / 7);
    for (int power = (int)ceil(log10(across.low)); power <= log10(across.high); power += stride) {
        double x = place(across, pow(10, power));
        put_line(out, "rule", x, up.from, x, up.to);
        put_label(out, x, up.from + 13, "middle", 8,
                  arena_format(out->arena, "%g", pow(10, power)));
    }
    put_label(out, across.to, up.from + 27, "end", 20, "FLOP per byte");
    stride = 1 + (int)(log10(up.high / up.low) / 7);
    for (int power = (int)ceil(log10(up.low)); power <= log10(up.high); power += stride) {
        double y = place(up, pow(10, power));
        put_line(out, "rule", across.from, y, across.to, y);
        put_label(out, across.from - 4, y + 4, "end", 8,
                  arena_format(out->arena, "%g", pow(10, power - 12)));
    }
    put_label(out, across.from - 4, up.to - 6, "end", 8, "TFLOP/s");
}

static bool is_on_roofline(const CaseSummary *item) {
    return isnormal(item->flops_per_byte) && isnormal(item->flops_per_second);
}

typedef struct {
    double x, y;
} Spot;
typedef LIST(Spot) Spots;

// The side of `dot` that is furthest from all that is `taken`.
static Spot clearest_side(Spot dot, const Spots *taken) {
    static const Spot sides[] = {{0, 12}, {13, 0}, {0, -12}, {-13, 0}};
    Spot best = dot;
    double most = -1;
    for (int i = 0; i < COUNT_OF(sides); i++) {
        Spot side = {dot.x + sides[i].x, dot.y + sides[i].y};
        double room = 18; // enough for a label
        for (const Spot *other = taken->items; other < taken->items + taken->count; other++)
            if (other->x != dot.x || other->y != dot.y)
                room = fmin(room, hypot(other->x - side.x, other->y - side.y));
        best = room > most ? side : best;
        most = fmax(most, room);
    }
    return best;
}

static void put_cases(const CaseSummary *cases, int count, Scale across, Scale up, Text *out) {
    Arena *arena = out->arena;
    Spots taken = {0};
    for (const CaseSummary *item = cases; item < cases + count; item++)
        if (is_on_roofline(item))
            LIST_PUSH(
                arena, &taken,
                (Spot){place(across, item->flops_per_byte), place(up, item->flops_per_second)});
    for (int i = 0, drawn = 0; i < count && drawn < taken.count; i++) {
        if (!is_on_roofline(&cases[i]))
            continue;
        Spot dot = taken.items[drawn++], label = clearest_side(dot, &taken);
        put_dot(out, "mark", dot.x, dot.y, 4,
                arena_format(arena, "%s: %.4g TFLOP/s", format_case(arena, cases[i].latest),
                             cases[i].flops_per_second / 1e12));
        put_label(out, label.x, label.y + 4, "middle", 4, arena_format(arena, "%d", i + 1));
        LIST_PUSH(arena, &taken, label);
    }
}

void chart_roofline(const CaseSummary *cases, int count, Text *out) {
    enum { BOTTOM = 200 };
    Arena *arena = out->arena;
    Roofs roofs = find_roofs(cases, count);
    double ridge = roofs.flops / roofs.bytes;
    Scale across = {ridge / 10, ridge * 4, LEFT, RIGHT};
    Scale up = {roofs.flops / 10, roofs.flops * 1.6, BOTTOM, TOP + 10};
    int drawn = 0;
    for (const CaseSummary *item = cases; item < cases + count; item++) {
        if (!is_on_roofline(item))
            continue;
        drawn++;
        across.low = fmin(across.low, item->flops_per_byte / 2);
        across.high = fmax(across.high, item->flops_per_byte * 2);
        up.low = fmin(fmin(up.low, item->flops_per_second / 2), across.low * roofs.bytes);
        up.high = fmax(up.high, item->flops_per_second * 1.6);
    }
    if (drawn == 0 || !isnormal(across.high / across.low) || !isnormal(up.high / up.low))
        return;
    begin_chart(out, "Roofline", BOTTOM + 30);
    put_decades(out, across, up);
    text_format(out, "<path class=\"roof\" d=\"M%d %.1fL%.1f %.1fH%d\"/>", LEFT,
                place(up, across.low * roofs.bytes), place(across, ridge), place(up, roofs.flops),
                RIGHT);
    put_cases(cases, count, across, up, out);
    end_chart(
        out,
        arena_format(arena, "Numbered as above. Roofs: %.4g TFLOP/s (%s), %.4g GB/s (%s).",
                     roofs.flops / 1e12,
                     roofs.flops_rated ? "fp16 tensor cores at the highest clock" : "the best seen",
                     roofs.bytes / 1e9, roofs.bytes_rated ? "rated" : "the best seen"));
}

void chart_bandwidth(const CaseSummary *cases, int count, Text *out) {
    enum { START = 100, END = RIGHT - 40 };
    Arena *arena = out->arena;
    int rows = 0;
    for (int i = 0; i < count; i++)
        rows += cases[i].bytes_per_second > 0;
    if (rows == 0)
        return;
    Roofs roofs = find_roofs(cases, count);
    begin_chart(out, "Memory bandwidth", rows * ROW);
    for (int i = 0, y = 0; i < count; i++) {
        double share = cases[i].bytes_per_second / roofs.bytes;
        if (share <= 0)
            continue;
        const char *tip = arena_format(arena, "%s: %.4g GB/s", format_case(arena, cases[i].latest),
                                       cases[i].bytes_per_second / 1e9);
        put_label(out, 0, y + 14, "start", 15,
                  arena_format(arena, "%d %s", i + 1, cases[i].latest->spec));
        put_box(out, "band", START, y + 4, END - START, 12, tip);
        put_box(out, "mark", START, y + 4, (END - START) * fmin(share, 1), 12, tip);
        put_label(out, RIGHT, y + 14, "end", 6, arena_format(arena, "%.0f%%", 100 * share));
        y += ROW;
    }
    end_chart(out, arena_format(arena, "Of %.4g GB/s (%s).", roofs.bytes / 1e9,
                                roofs.bytes_rated ? "rated" : "the best seen"));
}
