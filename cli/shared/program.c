#include "cli/shared/program.h"

#include "base/process.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// From the command's folder: in a wheel, in a checkout or a tarball, and after `make install`.
static const char *const PACKAGE_PLACES[] = {"..", "../python/strop", "../lib/strop/python/strop"};

static const char *find_package(Arena *arena, Error *error) {
    const char *own = path_folder(arena, process_own_path(arena));
    for (int i = 0; i < COUNT_OF(PACKAGE_PLACES); i++) {
        const char *package = path_join(arena, own, PACKAGE_PLACES[i]);
        if (file_exists(path_join(arena, package, "startup.py")))
            return path_absolute(arena, package);
    }
    fail(error, ERROR_MISSING, "strop's Python package is not near %s: install strop again", own);
    return NULL;
}

static bool make_link(const char *target, const char *path, Error *error) {
    return symlink(target, path) == 0 ||
           fail(error, ERROR_SYSTEM, "cannot create %s: %s", path, strerror(errno));
}

// Links keep the package's neighbours, such as a whole site-packages, off the program's path.
static bool offer_package(Arena *arena, const char *folder, Error *error) {
    const char *package = find_package(arena, error), *path = getenv("PYTHONPATH");
    TRY(package && make_link(package, path_join(arena, folder, "strop"), error));
    TRY(make_link(path_join(arena, package, "startup.py"),
                  path_join(arena, folder, "sitecustomize.py"), error));
    setenv("PYTHONPATH", path && *path ? arena_format(arena, "%s:%s", folder, path) : folder, 1);
    return true;
}

// The terminal sends its signals to the program too. One that a process sent is passed on.
static void await_program(pid_t child, const sigset_t *signals, int *status) {
    for (pid_t ended; (ended = waitpid(-1, status, WNOHANG)) >= 0 && ended != child;) {
        if (ended) // an orphan
            continue;
        siginfo_t received;
        int number = sigwaitinfo(signals, &received);
        if (number > 0 && number != SIGCHLD && received.si_code != SI_KERNEL)
            kill(child, number);
    }
}

bool program_run(const Invocation *invocation, const char *folder, int *status, Error *error) {
    static const int numbers[] = {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2};
    Arena *arena = invocation->arena;
    TRY(offer_package(arena, folder, error));
    char **words = ARENA_ARRAY(arena, char *, invocation->operands.count + 1);
    for (int i = 0; i < invocation->operands.count; i++)
        words[i] = arena_string(arena, invocation->operands.items[i]);

    sigset_t signals, before;
    sigemptyset(&signals);
    for (int i = 0; i < COUNT_OF(numbers); i++)
        sigaddset(&signals, numbers[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &before);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &before);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    // Resident processes are orphans, and the first process of a container may reap none.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t child = 0;
    int code = posix_spawnp(&child, words[0], NULL, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    if (code)
        return fail(error, ERROR_INPUT, "cannot run '%s': %s%s", words[0], strerror(code),
                    path_has_suffix(words[0], ".py") ? "; put 'python' before it" : "");
    await_program(child, &signals, status);
    return true;
}
