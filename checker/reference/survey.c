#include "checker/reference/survey.h"

#include <math.h>

enum { WIDEST_BOUND = 4, SURVEYED_ELEMENTS = 1 << 17 };

static double magnitude_at(const Surveyed *elements, size_t index) {
    return fabs(
        dtype_to_double(elements->dtype, element_get(elements->values, elements->dtype, index)));
}

static bool is_written(const Surveyed *elements, size_t index) {
    return !elements->bounds || bound_is_written(elements->bounds[index]);
}

Survey survey_elements(const Surveyed *elements) {
    Survey survey = {0};
    size_t step = elements->step ? elements->step : 1;
    double magnitudes = 0, bounds = 0;
    for (size_t i = 0; i < elements->count; i += step) {
        if (!is_written(elements, i))
            continue;
        double size = magnitude_at(elements, i);
        survey.written++;
        survey.nans += isnan(size) != 0;
        survey.infinities += isinf(size) != 0;
        survey.zeros += size == 0;
        magnitudes += isfinite(size) ? size : 0;
    }
    survey.telling = survey.infinities;
    if (magnitudes == 0)
        return survey;
    double finite = (double)(survey.written - survey.nans - survey.infinities);
    double mean = survey.mean_magnitude = magnitudes / finite;
    const Tolerance *tolerance = &elements->tolerance;
    for (size_t i = 0; i < elements->count; i += step) {
        double size = is_written(elements, i) ? magnitude_at(elements, i) : NAN;
        if (!isfinite(size))
            continue;
        double bound = tolerance->given   ? tolerance->absolute + tolerance->relative * size
                       : elements->bounds ? elements->bounds[i]
                                          : 0;
        survey.mean_bound += bound / finite;
        survey.telling += size > bound;
        survey.blind += !(bound < fmax(size, mean));
        bounds += fmin(bound, WIDEST_BOUND * fmax(size, mean));
    }
    survey.resolution = bounds / magnitudes;
    return survey;
}

Survey survey_storage(const ReferenceDataStorage *storage) {
    return survey_elements(&(Surveyed){.dtype = storage->dtype,
                                       .count = storage->count,
                                       .step = storage->count / SURVEYED_ELEMENTS | 1,
                                       .values = storage->values,
                                       .bounds = storage->bounds});
}
