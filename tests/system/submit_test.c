// What `strop submit` writes. tests/slurm/ runs it on a real Slurm.
#include "base/file.h"
#include "tests/system/tuning.h"

static const char *write_spec(void) {
    return tuning_spec("add", "'grid': ['cdiv(n, BLOCK)'], 'space': {'BLOCK': [16]}, "
                              "'shapes': [{'n': 16}, {'n': 32}]");
}

TEST(submit_writes_scripts_that_tune_and_merge) {
    assert_status(STROP("submit", "--dry-run", TUNING_FLAGS, "--work", "it's", write_spec(),
                        "--config=BLOCK=32", "--out", "all.json", "--tasks=5"),
                  0);
    assert_contains(test_read(test_path("it's/1/tasks.sh")), "--array=0-1 ");
    assert_status(RUN("env", "SLURM_ARRAY_TASK_ID=1", "sh", "it's/1/tasks.sh"), 0);
    assert_contains(RUN("sh", "it's/1/merge.sh").err, "shard 0/2 is missing");
    assert_status(RUN("env", "SLURM_ARRAY_TASK_ID=0", "sh", "it's/1/tasks.sh"), 0);
    assert_status(RUN("sh", "it's/1/merge.sh"), 0);
    json_t *results = system_json("all.json");
    assert_int_equal(json_integer_value(system_json_at(results, "runs.1.winner.config.BLOCK")), 32);
}

TEST(submit_asks_for_gpus_only_for_the_tasks) {
    assert_status(STROP("submit", write_spec(), "--dry-run", "--devices=0,1"), 0);
    const char *tasks = test_read(test_path("strop-jobs/1/tasks.sh"));
    assert_contains(tasks, "#SBATCH --gres=gpu:2\n");
    assert_contains(tasks, "--target=cuda");
    assert_status(STROP("submit", "add.json", "--dry-run", "--sbatch",
                        "-p big --gpus h100:1 --comment='a -b'"),
                  0);
    assert_lacks(test_read(test_path("strop-jobs/2/tasks.sh")), "--gres");
    assert_contains(test_read(test_path("strop-jobs/2/merge.sh")),
                    "#SBATCH -p big\n#SBATCH --comment='a -b'\n");
}

TEST(submit_keeps_its_gpu_unless_the_options_ask_for_one) {
    static const char *const cases[][2] = {
        {"--gres=tmpfs:10G", "--gres=gpu:1,tmpfs:10G"},
        {"--gres 'gpufs:1,tmpfs:10G'", "--gres 'gpu:1,gpufs:1,tmpfs:10G'"},
        {"--mem-per-gpu=8G", "--gres=gpu:1\n#SBATCH --mem-per-gpu=8G"},
        {"--gpu-bind=closest", "--gres=gpu:1\n#SBATCH --gpu-bind=closest"},
        {"--gres-flags=enforce-binding", "--gres=gpu:1\n#SBATCH --gres-flags=enforce-binding"},
        {"--gres=tmpfs:10G,gpu:h100:2", "--gres=tmpfs:10G,gpu:h100:2"},
        {"--gres=tmpfs:10G -G1", "--gres=tmpfs:10G\n#SBATCH -G1"},
        {"--tres-per-task=gres/gpu:1", "--tres-per-task=gres/gpu:1"},
    };
    write_spec();
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_status(STROP("submit", "add.json", "--dry-run", "--sbatch", cases[i][0]), 0);
        const char *folder = test_path(arena_format(arena, "strop-jobs/%d", i + 1));
        assert_contains(test_read(path_join(arena, folder, "tasks.sh")),
                        arena_format(arena, "--cpus-per-task=8\n#SBATCH %s\n\n", cases[i][1]));
        assert_contains(test_read(path_join(arena, folder, "merge.sh")),
                        "merge.log'\n#SBATCH --cpus-per-task=1\n\n");
    }
}

TEST(submit_adds_no_cores_where_the_options_count_them) {
    write_spec();
    assert_status(STROP("submit", "add.json", "--dry-run", "--sbatch", "--tres-per-task=cpu=4"), 0);
    const char *tasks = test_read(test_path("strop-jobs/1/tasks.sh"));
    assert_contains(tasks, "--gres=gpu:1\n#SBATCH --tres-per-task=cpu=4\n");
    assert_null(strstr(tasks, "--cpus-per-task"));
    assert_null(strstr(test_read(test_path("strop-jobs/1/merge.sh")), "--tres-per-task"));
}

static void write_command(const char *name, const char *body) {
    const char *script =
        arena_format(test_arena(), "#!/bin/sh\necho %s \"$@\" >>calls\n%s\n", name, body);
    assert_status(RUN("chmod", "+x", test_write(path_join(test_arena(), "bin", name), script)), 0);
}

TEST(submit_follows_its_jobs_to_another_cluster) {
    write_command("sbatch", "echo '41;west'");
    write_command("squeue", "echo 'CLUSTER: west'; echo 0 >strop-jobs/1/merge.status");
    write_command("scancel", "");
    test_set_environment("PATH", arena_format(arena, "%s:/usr/bin:/bin", test_path("bin")));
    assert_status(STROP("submit", write_spec(), "--wait", "--sbatch=--clusters=east,west"), 0);
    write_command("sbatch", "case $* in *merge.sh) exit 1; esac; echo '42;west'");
    assert_status(STROP("submit", "add.json", "--sbatch=--clusters=east,west"), 3);
    const char *calls = test_read(test_path("calls"));
    assert_contains(calls, "--dependency=afterany:41 --clusters=west ");
    assert_contains(calls, "--jobs 41 --clusters=west\n");
    assert_contains(calls, "scancel 42 --clusters=west\n");
}

TEST(submit_help_lists_no_flag_that_it_refuses) {
    const char *help = STROP("submit", "--help").out;
    assert_contains(help, "--budget");
    assert_lacks(help, "--shard");
    assert_lacks(help, "--fresh");
    assert_lacks(help, "--max-variants");
}

TEST(submit_refuses_mistakes_before_the_queue) {
    static const char *const flags[] = {"--shard=0/2", "--fresh",        "--max-variants=1",
                                        "--shape=m=4", "--out=add.json", "--budget=soon"};
    write_spec();
    for (int i = 0; i < COUNT_OF(flags); i++)
        assert_status(STROP("submit", "add.json", "--dry-run", flags[i]), 2);
    assert_false(file_exists(test_path("strop-jobs")));
    test_set_environment("PATH", test_path("nothing"));
    Outcome outcome = STROP("submit", "add.json");
    assert_status(outcome, 3);
    assert_contains(outcome.err, "sbatch is not in PATH");
}
