// What a comparison with an output's expected values, within their bounds, could show.
#pragma once

#include "base/survey_formula.h"
#include "checker/reference/data.h"

// The counts are those of SurveySums.
typedef struct {
    size_t written, nans, infinities, zeros, telling, blind;
    // The mean bound over the mean magnitude. The bounds are capped, so that this is finite, and a
    // few infinite ones do not decide it.
    double resolution;
    double mean_magnitude, mean_bound; // of the finite values, and their bounds as they are
} Survey;

double survey_mean(SurveySums sums);      // magnitude, for the second pass
Survey survey_from_sums(SurveySums sums); // of that pass
Survey survey_elements(const Surveyed *elements);
Survey survey_storage(const ReferenceDataStorage *storage); // of a large one, some elements
