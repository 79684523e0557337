#include "reports/table.h"

#include "base/text.h"
#include "reports/escape.h"

#include <stdbool.h>
#include <string.h>

enum { TITLE_ROW = -1 };

// For what is written once a cell, where a format would take most of the time.
static void append_all(Text *out, const char *const *parts) {
    for (; *parts; parts++)
        text_append(out, *parts);
}

#define APPEND(out, ...) append_all(out, (const char *const[]){__VA_ARGS__, NULL})

void table_add_row(Table *table, const char *const *cells) {
    for (int column = 0; column < table->column_count; column++)
        LIST_PUSH(table->arena, &table->cells, cells[column] ? cells[column] : "");
}

const char *table_number(Arena *arena, double number) {
    return number == 0 ? "" : arena_format(arena, "%.7g", number);
}

static int row_count(const Table *table) {
    return table->cells.count / table->column_count;
}

static const char *cell_at(const Table *table, int row, int column) {
    return row == TITLE_ROW ? table->columns[column].title
                            : table->cells.items[row * table->column_count + column];
}

static int display_width(const char *text) {
    int width = 0;
    for (; *text; text++)
        width += !continues_character(*text);
    return width;
}

// Of each column; 0 for one that is left out.
static int *measure_columns(const Table *table, bool drawings) {
    int *widths = ARENA_ARRAY(table->arena, int, table->column_count);
    for (int column = 0; column < table->column_count; column++) {
        if (table->columns[column].kind == COLUMN_DRAWING && !drawings)
            continue;
        for (int row = row_count(table) - 1; row >= (widths[column] ? TITLE_ROW : 0); row--) {
            int width = display_width(cell_at(table, row, column));
            widths[column] = width > widths[column] ? width : widths[column];
        }
    }
    return widths;
}

void table_write_text(const Table *table, Text *out) {
    const int *widths = measure_columns(table, false);
    for (int row = TITLE_ROW; row < row_count(table) && table->cells.count; row++) {
        int owed = 0; // spaces, written only if something follows
        for (int column = 0; column < table->column_count; column++) {
            if (widths[column] == 0)
                continue;
            const char *cell = escape_terminal(table->arena, cell_at(table, row, column));
            int padding = widths[column] - display_width(cell);
            bool right = table->columns[column].kind == COLUMN_NUMBER;
            owed += right ? padding : 0;
            if (*cell) {
                text_append_spaces(out, owed);
                text_append(out, cell);
                owed = 0;
            }
            owed += (right ? 0 : padding) + 2;
        }
        text_append(out, "\n");
    }
}

void table_write_markdown(const Table *table, Text *out) {
    const int *widths = measure_columns(table, false);
    for (int row = TITLE_ROW; row < row_count(table) && table->cells.count; row++) {
        for (int column = 0; column < table->column_count; column++)
            if (widths[column])
                APPEND(out, "| ", escape_markdown(table->arena, cell_at(table, row, column)), " ");
        text_append(out, "|\n");
        for (int column = 0; row == TITLE_ROW && column < table->column_count; column++)
            if (widths[column])
                text_append(out, table->columns[column].kind == COLUMN_NUMBER ? "|--:" : "|---");
        text_append(out, row == TITLE_ROW ? "|\n" : "");
    }
}

static void write_html_cell(const Table *table, const Column *column, const char *cell, Text *out) {
    static const char *const classes[] = {[COLUMN_TEXT] = "text",
                                          [COLUMN_NUMBER] = "number",
                                          [COLUMN_SETTINGS] = "settings",
                                          [COLUMN_LABEL] = "label",
                                          [COLUMN_DRAWING] = "drawing"};
    const char *safe = column->kind == COLUMN_DRAWING ? cell : escape_markup(table->arena, cell);
    APPEND(out, "<td class=\"", classes[column->kind], "\" data-title=\"", column->title, "\">");
    if (column->kind == COLUMN_LABEL && *cell) {
        text_format(out, "<span class=\"badge %s\">%s</span>", safe, safe);
    } else if (*cell) {
        text_append(out, "<span>");
        for (const char *comma; column->kind == COLUMN_SETTINGS && (comma = strchr(safe, ','));
             safe = comma + 1) {
            text_append_bytes(out, safe, (size_t)(comma - safe));
            text_append(out, ",<wbr>");
        }
        text_append(out, safe);
        text_append(out, "</span>");
    }
    text_append(out, "</td>");
}

void table_write_html(const Table *table, Text *out) {
    const int *widths = measure_columns(table, true);
    text_format(out, "<table%s><thead><tr>", table->column_count > 3 ? " class=\"wide\"" : "");
    for (int column = 0; column < table->column_count; column++)
        if (widths[column])
            text_format(out, "<th%s>%s</th>",
                        table->columns[column].kind == COLUMN_NUMBER ? " class=\"number\"" : "",
                        table->columns[column].title);
    text_append(out, "</tr></thead><tbody>\n");
    for (int row = 0; row < row_count(table); row++) {
        text_append(out, "<tr>");
        for (int column = 0; column < table->column_count; column++)
            if (widths[column])
                write_html_cell(table, &table->columns[column], cell_at(table, row, column), out);
        text_append(out, "</tr>\n");
    }
    text_append(out, "</tbody></table>\n");
}

void table_write_csv(const Table *table, Text *out) {
    for (int row = out->length ? 0 : TITLE_ROW; row < row_count(table); row++) {
        for (int column = 0; column < table->column_count; column++) {
            const char *cell = cell_at(table, row, column);
            bool number = table->columns[column].kind == COLUMN_NUMBER;
            text_append(out, number ? cell : escape_csv(table->arena, cell));
            text_append(out, column + 1 < table->column_count ? "," : "\r\n");
        }
    }
}
