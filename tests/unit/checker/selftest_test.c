#include "tests/unit/interpreter/fixture.h"

#include "checker/reference/data.h"
#include "checker/selftest/generator.h"
#include "checker/selftest/selftest.h"
#include "checker/thorough/ideal_kernel.h"
#include "compiler/bounds/perturb.h"

#include <math.h>

TEST(random_kernels_depend_only_on_their_seed) {
    assert_string_equal(random_kernel(arena, 7, "a.py").source,
                        random_kernel(arena, 7, "b.py").source);
    assert_string_not_equal(random_kernel(arena, 7, "a.py").source,
                            random_kernel(arena, 8, "a.py").source);
}

static Differential *interpreted(uint64_t seed, Compiler *compiler, Error *error) {
    const char *spec = selftest_write_kernel(test_arena(), test_path("kernels"), seed, error);
    assert_ok(spec);
    Differential *differential = fixture_of_spec(spec, (SpecOverrides){0});
    assert_ok(differential_interpret(differential, compiler, error));
    return differential;
}

// Agreement would mean little if the bounds were as large as the values.
TEST(random_kernels_have_tight_bounds) {
    Compiler *compiler = fixture_compiler();
    double shares = 0;
    int outputs = 0;
    for (uint64_t seed = 0; seed < 50; seed++) {
        Differential *differential = interpreted(seed, compiler, error);
        for (int storage = 0; storage < differential->tuned->storage_count; storage++) {
            const float *bounds =
                differential->expected[differential->tuned->storage_count + storage].data;
            double written = 0;
            double close = 0;
            for (size_t i = 0; bounds && i < fixture_count(differential, storage); i++) {
                double value = fixture_get(differential, differential->expected, storage, i);
                assert_true(isfinite(value));
                written += !signbit(bounds[i]);
                close += !signbit(bounds[i]) && bounds[i] <= 0.2 * fabs(value) + 1e-4;
            }
            shares += written > 0 ? close / written : 0;
            outputs += written > 0;
        }
    }
    assert_true(outputs > 50 && shares / outputs > 0.9);
}

typedef struct {
    double written, near, moved;
} Nearness;

// Counts the elements of a storage against what the interpreter gave.
static void count_near(Nearness *counts, Differential *differential, int storage, DType dtype,
                       const void *data) {
    const float *bounds = differential->expected[differential->tuned->storage_count + storage].data;
    for (size_t i = 0; bounds && i < fixture_count(differential, storage); i++) {
        double apart = fabs(dtype_to_double(dtype, element_get(data, dtype, i)) -
                            fixture_get(differential, differential->expected, storage, i));
        counts->written += bound_is_written(bounds[i]);
        counts->near += bound_is_written(bounds[i]) && apart <= 8 * bounds[i];
        counts->moved += apart > 0;
    }
}

static void assert_near_but_moved(Nearness counts) {
    assert_in_range(100 * counts.near / counts.written, 95, 100);
    assert_in_range(100 * counts.moved / counts.written, 5, 100);
}

TEST(random_kernels_change_little_in_ideal_arithmetic) {
    Compiler *compiler = fixture_compiler();
    Nearness counts = {0};
    for (uint64_t seed = 0; seed < 50; seed++) {
        Differential *differential = interpreted(seed, compiler, error);
        const Case *tuned = differential->tuned;
        IdealKernel kernel;
        IdealMemory memory;
        assert_ok(ideal_kernel_open(&kernel, arena, compiler, tuned,
                                    &(Target){.kind = TARGET_INTERPRETER}, case_first(tuned, arena),
                                    error));
        assert_ok(ideal_memory_open(&memory, tuned, (IdealKernel *[]){&kernel}, 1, error));
        for (int perturbation = 0; perturbation < 2; perturbation++) {
            InterpreterLaunch launch = ideal_kernel_launch(&kernel, 0, &memory, perturbation);
            assert_ok(ideal_memory_reset(&memory, false, error) &&
                      ir_check(launch.function, error) && interpreter_run(&launch, error));
            for (int i = 0; i < tuned->storage_count; i++)
                count_near(&counts, differential, i, ideal_memory_dtype(&memory, i),
                           host_storage_complete(&memory.host.storages[i]));
        }
        ideal_memory_close(&memory);
    }
    assert_near_but_moved(counts);
}

TEST(random_kernels_change_little_when_perturbed) {
    Compiler *compiler = fixture_compiler();
    Nearness counts = {0};
    for (uint64_t seed = 0; seed < 50; seed++) {
        Differential *differential = interpreted(seed, compiler, error);
        InterpreterLaunch launch;
        assert_ok(differential_lower(differential, compiler, differential_inputs(differential),
                                     &launch, error));
        IrFunction *function = ir_function_clone(arena, launch.function);
        Argument *perturbation =
            perturb_roundings(function, &launch.arguments, (PerturbOptions){0}, error);
        assert_ok(perturbation);
        perturbation->integer = 1;
        launch.function = function;
        assert_ok(ir_check(function, error) && interpreter_run(&launch, error));
        for (int i = 0; i < differential->tuned->storage_count; i++)
            count_near(&counts, differential, i, differential->tuned->storages[i].dtype,
                       launch.storages[i].data);
    }
    assert_near_but_moved(counts);
}

TEST(a_differential_test_reports_one_wrong_element) {
    Differential *differential =
        fixture_differential("shifted_copy",
                             "'x': {'dtype': 'int64', 'shape': [16], 'fill': {'integers': "
                             "[4000000000000000000, 4100000000000000000]}}, 'y': {'dtype': "
                             "'int64', 'shape': [16], 'fill': 'zeros'}, 'n': 9",
                             "1");
    InterpreterLaunch launch = fixture_launch(differential);
    assert_ok(differential_interpret(differential, fixture_compiler(), error) &&
              interpreter_run(&launch, error));
    assert_null(differential_compare(differential, launch.storages));
    ((int64_t *)launch.storages[1].data)[3] ^= 1;
    assert_contains(differential_compare(differential, launch.storages), "y[3] is");
    assert_contains(differential_compare(differential, launch.storages), "1 of its 16 elements");
}
