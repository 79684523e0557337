#include "checker/reference/survey.h"

enum { SURVEYED_ELEMENTS = 1 << 17 };

static double finite_count(SurveySums sums) {
    return (double)(sums.written - sums.nans - sums.infinities);
}

double survey_mean(SurveySums sums) {
    return sums.magnitudes > 0 ? sums.magnitudes / finite_count(sums) : 0;
}

Survey survey_from_sums(SurveySums sums) {
    Survey survey = {.written = sums.written,
                     .nans = sums.nans,
                     .infinities = sums.infinities,
                     .zeros = sums.zeros,
                     .telling = sums.infinities};
    if (sums.magnitudes == 0)
        return survey;
    survey.telling += sums.telling;
    survey.blind = sums.blind;
    survey.resolution = sums.capped_bounds / sums.magnitudes;
    survey.mean_magnitude = survey_mean(sums);
    survey.mean_bound = sums.bounds / finite_count(sums);
    return survey;
}

static SurveySums sum_elements(const Surveyed *elements, double mean) {
    SurveySums sums = {0};
    for (size_t i = 0; i < elements->count; i += elements->step ? elements->step : 1)
        survey_add_element(&sums, elements, i, mean);
    return sums;
}

Survey survey_elements(const Surveyed *elements) {
    return survey_from_sums(sum_elements(elements, survey_mean(sum_elements(elements, 0))));
}

Survey survey_storage(const ReferenceDataStorage *storage) {
    return survey_elements(&(Surveyed){.dtype = storage->dtype,
                                       .count = storage->count,
                                       .step = storage->count / SURVEYED_ELEMENTS | 1,
                                       .values = storage->values,
                                       .bounds = storage->bounds});
}
