// What a comparison with an output's expected values, within their bounds, could show.
#pragma once

#include "checker/reference/data.h"

typedef struct {
    DType dtype;
    size_t count, step; // every `step`th element is looked at; 0 means 1
    const void *values;
    const float *bounds; // NULL where all elements are written, and exact
    Tolerance tolerance; // if given, `bounds` only says which are written
} Surveyed;

// The counts are of elements that are written.
typedef struct {
    size_t written;
    size_t nans, infinities, zeros;
    size_t telling; // a zero in their place would fail, and so would their negation
    size_t blind;   // their bound is above both their own magnitude and the mean one
    // The mean bound over the mean magnitude. No bound counts for more than four times what makes
    // it blind, so that this is finite, and a few infinite ones do not decide it.
    double resolution;
    double mean_magnitude, mean_bound; // of the finite values, and their bounds as they are
} Survey;

Survey survey_elements(const Surveyed *elements);
Survey survey_storage(const ReferenceDataStorage *storage); // of a large one, some elements
