#include "base/toolkit.h"
#include "tests/unit/unit.h"

#include <sys/stat.h>

static const char *fake_ptxas(const char *path, const char *release) {
    path = test_write(
        path, arena_format(test_arena(),
                           "#!/bin/sh\necho 'Cuda compilation tools, release X, V%s'\n", release));
    assert_int_equal(chmod(path, 0755), 0);
    return path;
}

static Ptxas find(int driver_version, int architecture) {
    Error *error = &(Error){0};
    Ptxas ptxas;
    assert_ok(toolkit_find_ptxas(test_arena(), driver_version, architecture, &ptxas, error));
    return ptxas;
}

// The machine's own toolkits are older than these.
TEST(toolkit_takes_the_newest_ptxas_that_serves) {
    const char *triton = fake_ptxas("triton", "90.9.2");
    const char *toolkit = fake_ptxas("cuda/bin/ptxas", "91.0.3");
    const char *wheel = fake_ptxas("site/nvidia/cuda_nvcc/bin/ptxas", "90.10.1");
    test_set_environment("STROP_PTXAS", NULL);
    test_set_environment("TRITON_PTXAS_PATH", triton);
    test_set_environment("CUDA_HOME", test_path("cuda"));
    test_set_environment("PYTHONPATH", test_path("site"));
    assert_string_equal(find(91000, 90).path, toolkit);
    Ptxas ptxas = find(90000, 90);
    assert_string_equal(ptxas.path, wheel);
    assert_string_equal(ptxas.release, "90.10.1");
    assert_contains(ptxas.rejected.items[0], "a CUDA 90.0 driver cannot load");
    assert_null(find(10020, 80).path);
    assert_ok(toolkit_find_ptxas_release(arena, 91000, 90, "90.9.2", &ptxas, error));
    assert_string_equal(ptxas.path, triton);

    const char *own = fake_ptxas("own", "12.1.2");
    test_set_environment("STROP_PTXAS", own);
    assert_string_equal(find(91000, 90).path, own);
    ptxas = find(91000, 120);
    assert_string_equal(ptxas.path, toolkit);
    assert_contains(ptxas.rejected.items[0], "sm_120 needs 12.8");

    test_set_environment("STROP_PTXAS", "none");
    assert_null(find(13000, 90).path);
    test_set_environment("STROP_PTXAS", "true");
    assert_fails(toolkit_find_ptxas(arena, 0, 0, &ptxas, error), ERROR_MISSING, "does not run");
}

// CUDA 10 is older than any toolkit that the machine itself may have.
TEST(toolkit_looks_in_wheels) {
    const char *wheel =
        fake_ptxas("env/lib/python3.12/site-packages/nvidia/cuda_nvcc/bin/ptxas", "10.2.4");
    test_set_environment("STROP_PTXAS", NULL);
    test_set_environment("VIRTUAL_ENV", test_path("env"));
    assert_string_equal(find(10020, 0).path, wheel);
}

TEST(toolkit_offers_only_libraries_that_the_driver_can_serve) {
    const char *old = test_write("cuda/extras/CUPTI/lib64/libcupti.so.12", "");
    const char *new = test_write("cuda/lib64/libcupti.so.13", "");
    const char *libdevice = test_write("cuda/nvvm/libdevice/libdevice.10.bc", "");
    const char *const unset[] = {"STROP_PTXAS", "STROP_CUPTI", "STROP_LIBDEVICE"};
    for (int i = 0; i < COUNT_OF(unset); i++)
        test_set_environment(unset[i], NULL);
    test_set_environment("CUDA_HOME", test_path("cuda"));
    assert_string_equal(toolkit_find_library(arena, TOOLKIT_CUPTI, 13010).items[0], new);
    assert_string_equal(toolkit_find_library(arena, TOOLKIT_CUPTI, 12080).items[0], old);
    assert_string_equal(toolkit_find_libdevice(arena), libdevice);
}
