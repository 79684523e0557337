#include "tuner/regression/candidate.h"

#include "builder/compilers/cubin.h"
#include "results/fields.h"
#include "runner/guest.h"
#include "tuner/regression/code.h"

static void set_fact(BenchCandidate *candidate, CandidateField field, int64_t value) {
    json_object_set_new(candidate->facts, candidate_field_key(field), json_integer(value));
}

static void describe_gpu_code(BenchCandidate *candidate, const Target *target) {
    const KernelImage *image = image_heaviest_step(&candidate->image);
    set_fact(candidate, CANDIDATE_THREADS, image->threads);
    set_fact(candidate, CANDIDATE_SHARED_BYTES, image->shared_bytes);
    if (image->registers > 0) {
        set_fact(candidate, CANDIDATE_REGISTERS, image->registers);
        set_fact(candidate, CANDIDATE_SPILL_BYTES, image->spill_bytes);
        set_fact(candidate, CANDIDATE_OCCUPANCY_PERCENT,
                 code_occupancy_percent(image, target->architecture));
    }
}

static Hash hash_step(Arena *arena, Hash hash, KernelImage image) {
    hash = cubin_hash_code(hash, &image);
    image.binary_bytes = 0;
    image.later_count = 0;
    Text rest = {.arena = arena};
    image_encode(&image, &rest);
    return hash_bytes(hash, rest.data, rest.length);
}

static bool describe_image(BenchCandidate *candidate, Arena *arena, const Target *target,
                           Error *error) {
    Bindings steps;
    TRY(case_bind_steps(candidate->tuned, arena, candidate->config, &steps, error));
    int64_t programs = 0;
    size_t code_bytes = 0;
    for (int i = 0; i < steps.count; i++) {
        const int32_t *grid = steps.items[i].grid;
        programs += (int64_t)grid[0] * grid[1] * grid[2];
        code_bytes += image_step(&candidate->image, i)->binary_bytes;
    }
    set_fact(candidate, CANDIDATE_PROGRAMS, programs);
    if (target->kind == TARGET_CUDA)
        describe_gpu_code(candidate, target);
    else
        set_fact(candidate, CANDIDATE_CODE_BYTES, (int64_t)code_bytes);
    TRY(code_hash_launch(candidate->tuned, candidate->config, &candidate->image, &candidate->launch,
                         error));
    candidate->fingerprint = candidate->launch;
    for (int i = 0; i < steps.count; i++)
        candidate->fingerprint =
            hash_step(arena, candidate->fingerprint, *image_step(&candidate->image, i));
    return true;
}

// False if the failure is the machine's.
static bool reject(BenchCandidate *candidate, Arena *arena, const Error *failure, Error *error) {
    if (failure->kind == ERROR_MISSING) {
        *error = *failure;
        return false;
    }
    Verdict verdict = build_failure_verdict(failure);
    candidate->built = false;
    candidate->status = verdict.status;
    candidate->reason = arena_string(arena, verdict.reason);
    return true;
}

static bool take_product(BenchCandidate *candidate, Arena *arena, const Target *target,
                         const BuildRequest *request, Error *error) {
    if (request->failure)
        return reject(candidate, arena, request->failure, error);
    if (request->product == PRODUCT_LISTING) {
        json_object_set_new(candidate->facts, candidate_field_key(CANDIDATE_INSTRUCTIONS),
                            code_count_instructions(request->build->listing));
        return true;
    }
    Error failure;
    candidate->image = request->build->image;
    candidate->built = describe_image(candidate, arena, target, &failure);
    return candidate->built || reject(candidate, arena, &failure, error);
}

// For those of the candidates that are still sound.
static bool build_products(BenchCandidate *const *candidates, int count, BuildProduct product,
                           Arena *arena, BuildService *service, Error *error) {
    LIST(BuildRequest) requests = {0};
    for (int i = 0; i < count; i++) {
        const BenchCandidate *candidate = candidates[i];
        if (candidate_is_sound(candidate))
            LIST_PUSH(arena, &requests,
                      (BuildRequest){.tuned = candidate->tuned,
                                     .config = config_for_compiler(arena, candidate->config,
                                                                   candidate->compiler),
                                     .product = product});
    }
    TRY(build_service_run(service, requests.items, requests.count, error));
    for (int i = 0, next = 0; i < count; i++)
        if (candidate_is_sound(candidates[i]))
            TRY(take_product(candidates[i], arena, service->pool.target, &requests.items[next++],
                             error));
    return true;
}

bool candidates_build(BenchCandidate *const *candidates, int count, Arena *arena,
                      BuildService *service, Error *error) {
    for (int i = 0; i < count; i++) {
        candidates[i]->status = STATUS_OK;
        candidates[i]->facts = json_object();
    }
    // Images come first, so that a compiler that hangs is waited for only once.
    TRY(build_products(candidates, count, PRODUCT_IMAGE, arena, service, error));
    return service->pool.target->kind != TARGET_CUDA ||
           build_products(candidates, count, PRODUCT_LISTING, arena, service, error);
}

bool candidate_is_sound(const BenchCandidate *candidate) {
    return candidate && candidate->status == STATUS_OK;
}

bool candidates_identical(const BenchCandidate *left, const BenchCandidate *right) {
    TRY(left && right && left->built && right->built &&
        hash_equal(left->fingerprint, right->fingerprint));
    // The same bytes are other tensors if the specs lay them out differently.
    Arena arena = {0};
    GuestMap map = guest_map(&arena, right->tuned, left->tuned);
    unsigned differences = 0;
    for (int i = 0; i < right->tuned->storage_count; i++)
        differences |= map.storages[i].differences;
    arena_release(&arena);
    return !differences;
}
