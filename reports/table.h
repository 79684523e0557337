// A table of plain text, written in any format with that format's escaping.
#pragma once

#include "base/text.h"

typedef enum {
    COLUMN_TEXT,
    COLUMN_NUMBER,   // set to the right, and never guarded as a formula: not for users' text
    COLUMN_SETTINGS, // "BM=64,BN=32": may break after its commas
    COLUMN_LABEL,    // a word of ours, which in HTML is also its class
    COLUMN_DRAWING,  // HTML of ours; left out of the other formats
} ColumnKind;

typedef struct {
    const char *title;
    ColumnKind kind;
} Column;

// Start with `Table table = TABLE(arena, columns)`.
typedef struct {
    Arena *arena;
    const Column *columns;
    int column_count;
    LIST(const char *) cells;
} Table;

#define TABLE(in_arena, of_columns) \
    ((Table){.arena = (in_arena), .columns = (of_columns), .column_count = COUNT_OF(of_columns)})

// One cell for each column; NULL is an empty cell.
#define TABLE_ROW(table, ...) table_add_row(table, (const char *[]){__VA_ARGS__})
void table_add_row(Table *table, const char *const *cells);

// A number for CSV; empty for 0.
const char *table_number(Arena *arena, double number);

// All but CSV leave out the columns that are wholly empty.
void table_write_text(const Table *table, Text *out);
void table_write_markdown(const Table *table, Text *out);
void table_write_html(const Table *table, Text *out);
void table_write_csv(const Table *table, Text *out); // without titles, if `out` has rows already
