// The names under which runs record their specs.
//
// A spec is named after its file. Where another file has that name already, the folders above it
// are put in front until it is unique, as in "fp16/matmul". A file keeps the name that it has.
#pragma once

#include "results/run.h"

// Start with `SpecNames names = {.arena = arena}`. Files are absolute paths.
typedef struct {
    Arena *arena;
    HashMap by_file, files; // the second by name
} SpecNames;

// Takes in the names of these runs, and renames those whose name belongs to another file.
void spec_names_settle(SpecNames *names, Runs runs);

// Names specs that are given together, which may have been recorded before. Specs of one name all
// get their folder's in front, so that the order of the operands plays no part.
void spec_names_assign(SpecNames *names, Spec *const *specs, int count);

// The same for specs whose runs are only to be looked up. Those may have been recorded from another
// checkout, so a name that another file has is no obstacle.
void spec_names_look_up(Arena *arena, Runs runs, Spec *const *specs, int count);
