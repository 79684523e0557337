#include "runner/device/power.h"

#include "base/random.h"
#include "launcher/written.h"

#include <math.h>
#include <stdio.h>

enum { SAMPLE_ELEMENTS = 1 << 14, FEWEST_TELLING = 64 };

// Shares of an output.
static const double VOID_NANS = 0.9, WEAK_NANS = 0.1, VOID_BLIND = 0.5;
// Of the size of the other outputs.
static const double NEGLIGIBLE = 0.01;

static bool survey_sample(Device *device, Arena *arena, Surveyed sample, const DeviceBuffer *values,
                          const DeviceBuffer *bounds, Survey *survey, Error *error) {
    uint64_t *indices = ARENA_ARRAY(arena, uint64_t, SAMPLE_ELEMENTS);
    Random random = {0};
    for (int i = 0; i < SAMPLE_ELEMENTS; i++)
        indices[i] = random_bits(&random) % sample.count;
    int size = dtype_bytes(sample.dtype);
    void *some_values = arena_allocate(arena, SAMPLE_ELEMENTS * (size_t)size);
    float *some_bounds = bounds ? ARENA_ARRAY(arena, float, SAMPLE_ELEMENTS) : NULL;
    TRY(device_gather(device, some_values, values->address, size, indices, SAMPLE_ELEMENTS, error));
    TRY(!bounds || device_gather(device, some_bounds, bounds->address, sizeof(float), indices,
                                 SAMPLE_ELEMENTS, error));
    sample.count = SAMPLE_ELEMENTS;
    sample.values = some_values;
    sample.bounds = some_bounds;
    *survey = survey_elements(&sample);
    return true;
}

static bool survey_all(Device *device, const Surveyed *like, const DeviceBuffer *values,
                       const DeviceBuffer *bounds, Survey *survey, Error *error) {
    DeviceOutput output = {like->dtype, like->count, values->address, bounds ? bounds->address : 0};
    SurveySums sums;
    TRY(device_survey(device, output, like->tolerance, 0, &sums, error));
    TRY(sums.magnitudes == 0 ||
        device_survey(device, output, like->tolerance, survey_mean(sums), &sums, error));
    *survey = survey_from_sums(sums);
    return true;
}

bool power_survey(Device *device, const Surveyed *like, const DeviceBuffer *values,
                  const DeviceBuffer *bounds, Survey *survey, Error *error) {
    Arena arena = {0};
    Surveyed elements = {.dtype = like->dtype, .count = like->count, .tolerance = like->tolerance};
    *survey = (Survey){0};
    bool done = like->count <= SAMPLE_ELEMENTS ||
                survey_sample(device, &arena, elements, values, bounds, survey, error);
    if (done && survey->telling < FEWEST_TELLING && survey->blind < SAMPLE_ELEMENTS / 2)
        done = survey_all(device, like, values, bounds, survey, error);
    arena_release(&arena);
    return done;
}

#define SAY(text, ...) (text[0] ? 0 : snprintf(text, sizeof text, __VA_ARGS__))

static bool is_blind(Survey survey) {
    return survey.mean_magnitude > 0 &&
           (!survey.telling || (double)survey.blind > VOID_BLIND * (double)survey.written);
}

// `scale` is the mean magnitude of the largest output that is not blind.
static void judge_output(const CaseTensor *tensor, Survey survey, double scale, bool computes,
                         Power *power) {
    const char *name = tensor->name;
    double written = (double)survey.written, nans = (double)survey.nans / written;
    // Such as the gradient of a bias before a normalisation, where zeros are the right answer.
    if (!tensor->tolerance.given && is_blind(survey) && survey.mean_bound < NEGLIGIBLE * scale) {
        SAY(power->weakness, "the reference's %s is zero but for rounding, which may hide an error",
            name);
        return;
    }
    if (survey.resolution > power->resolution) {
        power->resolution = survey.resolution;
        power->coarsest = tensor->tensor.storage;
    }
    power->undefined = fmax(power->undefined, nans + (double)survey.infinities / written);
    if (nans > VOID_NANS && computes)
        SAY(power->void_because,
            "%.0f%% of the reference's %s is NaN; give the inputs a \"fill\" that the kernel is "
            "meant for",
            nans * 100, name);
    else if (nans > WEAK_NANS && computes)
        SAY(power->weakness, "%.0f%% of the reference's %s is NaN, which hides any error there",
            nans * 100, name);
    if (survey.zeros + survey.nans == survey.written) {
        if (computes)
            SAY(power->weakness, "the reference's %s is all zeros, which may hide an error", name);
    } else if (tensor->tolerance.given && !survey.telling) {
        SAY(power->void_because, "the tolerance of %s is so wide that zeros would pass", name);
    } else if (!tensor->tolerance.given && is_blind(survey)) {
        SAY(power->void_because,
            "rounding alone may change %s by as much as its size, so zeros would pass; use inputs "
            "on which the kernel is stable, or give it a \"tolerance\" or \"role\": \"scratch\"",
            name);
    }
}

static void judge_coverage(const Reference *reference, const CaseTensor *tensor, Power *power) {
    int index = tensor->tensor.storage;
    const ReferenceBuffer *buffer = &reference->buffers.storages[index];
    if (buffer->order.is_unjudged)
        SAY(power->void_because,
            "which values reach %s depends on the order of atomics, so zeros would pass; leave "
            "room for them all, or give it \"role\": \"scratch\"",
            tensor->name);
    if (!buffer->whole_tensors && !buffer->groups.data && !reference_is_external(reference))
        power->partly_written |= storage_set_of(index);
}

// Such a case is meant to write nothing that could be compared.
static bool is_empty(const Case *tuned) {
    bool any_compared = false;
    for (int i = 0; i < tuned->tensor_count; i++) {
        any_compared |= !tuned->tensors[i].scratch;
        if (!tuned->storages[tuned->tensors[i].tensor.storage].bytes)
            return true;
    }
    return !any_compared;
}

bool power_measure(const Reference *reference, bool computes, Power *power, Error *error) {
    const Workspace *workspace = reference->workspace;
    *power = (Power){0};
    // No config runs, and their own verdicts say why.
    if (!reference->buffers.exists && !reference_is_external(reference))
        return true;
    Survey surveys[workspace->tuned->storage_count + 1];
    size_t written = 0, telling = 0;
    double scale = 0;
    for (int i = 0; i < workspace->tuned->storage_count; i++) {
        const Output *output = &reference->outputs[i];
        surveys[i] = (Survey){0};
        if (!output->expected || !output->count)
            continue;
        Surveyed like = {
            .dtype = output->dtype, .count = output->count, .tolerance = output->tolerance};
        TRY(power_survey(workspace->device, &like, output->expected,
                         reference->buffers.storages[i].bounds, &surveys[i], error));
        written += surveys[i].written;
        telling += surveys[i].telling;
        if (dtype_is_float(output->dtype) && !is_blind(surveys[i]))
            scale = fmax(scale, surveys[i].mean_magnitude);
    }
    for (int i = 0; i < workspace->tuned->storage_count; i++) {
        if (!surveys[i].written)
            continue;
        const CaseTensor *tensor =
            case_compared_tensor(workspace->tuned, i, reference->outputs[i].dtype);
        judge_output(tensor, surveys[i], scale, computes, power);
        judge_coverage(reference, tensor, power);
    }
    if (!written && (!computes || is_empty(workspace->tuned)))
        SAY(power->weakness, "there is no output to compare");
    else if (!written)
        SAY(power->void_because, "the reference writes nothing; look at the grid and the masks");
    else if (!telling && computes)
        SAY(power->void_because, "every output of the reference is zero; give the inputs a "
                                 "\"fill\" that shows an error");
    return true;
}
