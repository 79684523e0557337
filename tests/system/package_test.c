// The Python package, through python/tests/package. STROP_PYTHON names the interpreter.
#include "tests/system/system.h"

// A class starts many programs, each of which imports PyTorch.
enum { CLASS_SECONDS = 600 };

static void run_python_tests(const char *file, const char *imports, const char *class) {
    const char *python = system_require_python(imports);
    system_import_strop();
    const char *path = test_root(arena_format(test_arena(), "python/tests/package/%s", file));
    Outcome outcome =
        system_run_within(CLASS_SECONDS, (const char *[]){python, "-B", path, class, NULL});
    assert_status(outcome, 0);
    assert_lacks(outcome.err, "Ran 0 tests");
    if (strstr(outcome.err, "OK (skipped="))
        skip();
}

TEST(python_tunes_a_spec) {
    run_python_tests("test_tune.py", "import sys; assert sys.version_info >= (3, 10)", "TuneTest");
}

TEST(triton_loads_exported_configs) {
    run_python_tests("test_exports.py", "import triton", "TritonExportTest");
}

TEST(vllm_and_sglang_launch_with_exported_tables) {
    run_python_tests("test_serving.py",
                     "from importlib.util import find_spec; assert find_spec('vllm') and "
                     "find_spec('sglang') and find_spec('torch')",
                     NULL);
}

TEST(guides_work_as_written) {
    system_require_program("git");
    run_python_tests("test_guides.py",
                     "from importlib.util import find_spec; assert find_spec('torch') and "
                     "find_spec('triton')",
                     NULL);
}

TEST(autotune_launches_on_the_cpu) {
    run_python_tests("test_autotune.py", "import torch, triton", "CpuTest");
}

TEST(autotune_launches_on_the_emulator) {
    run_python_tests("test_autotune.py", "import torch, triton", "EmulatorTest");
}

TEST(autotune_works_under_torch_compile) {
    run_python_tests("test_autotune.py", "import torch, triton", "CpuGraphTest");
}

TEST(exec_serves_and_checks_programs_on_the_cpu) {
    run_python_tests("test_exec.py",
                     "import importlib.util; assert importlib.util.find_spec('torch')", "CpuTest");
}

TEST(exec_defers_slow_builds_and_spares_a_shared_gpu) {
    run_python_tests("test_exec.py",
                     "import importlib.util; assert importlib.util.find_spec('torch')",
                     "StandInTest");
}

TEST(exec_tries_kernels_while_their_graph_compiles) {
    run_python_tests("test_exec.py",
                     "import importlib.util; assert importlib.util.find_spec('torch')",
                     "StandInInductorTest");
}

TEST(gpu_exec_serves_and_checks_programs) {
    system_require_gpu();
    run_python_tests("test_exec.py", "import torch, triton; assert torch.cuda.is_available()",
                     "GpuTest");
}

TEST(gpu_exec_serves_a_compiled_model) {
    system_require_gpu();
    run_python_tests("test_exec.py", "import torch, triton; assert torch.cuda.is_available()",
                     "GpuInductorTest");
}

TEST(gpu_autotune_launches_and_compiles) {
    system_require_gpu();
    run_python_tests("test_autotune.py", "import torch, triton; assert torch.cuda.is_available()",
                     "GpuTest");
}
