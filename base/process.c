#include "base/process.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STREAM_COUNT = PROCESS_CHANNEL + 1, CAPTURE_LIMIT = 1 << 30 };

// All that the child needs, prepared beforehand: it shares our memory until it executes, and may
// only make system calls.
typedef struct {
    const ProcessOptions *options;
    const char *program;
    const char **environment;
    int ends[STREAM_COUNT]; // the child's, or -1 to inherit
    pid_t parent;
    volatile int cause; // an errno, set by the child
} Spawn;

static void close_descriptor(int *descriptor) {
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}

static void close_streams(Process *process) {
    close_descriptor(&process->input);
    close_descriptor(&process->output);
    close_descriptor(&process->errors);
    close_descriptor(&process->channel);
}

static bool is_changed(const char *const *changes, const char *variable) {
    size_t length = strcspn(variable, "=");
    for (; changes && *changes; changes++)
        if (strcspn(*changes, "=") == length && strncmp(*changes, variable, length) == 0)
            return true;
    return false;
}

static const char **changed_environment(Arena *arena, const char *const *changes) {
    PathList variables = {0};
    for (char **variable = environ; *variable; variable++)
        if (!is_changed(changes, *variable))
            LIST_PUSH(arena, &variables, *variable);
    for (; changes && *changes; changes++)
        if (strchr(*changes, '='))
            LIST_PUSH(arena, &variables, *changes);
    LIST_PUSH(arena, &variables, NULL);
    return variables.items;
}

// Moves the child's end past the numbers that the ends will take, so that none overwrites another.
static bool keep_end(int descriptor, int *end) {
    TRY(descriptor >= 0);
    *end = fcntl(descriptor, F_DUPFD_CLOEXEC, STREAM_COUNT);
    close(descriptor);
    return *end >= 0;
}

static bool open_stream(StreamMode mode, int file, int number, int *ours, int *theirs) {
    int pair[2];
    if (mode == STREAM_DEFAULT && number != STDIN_FILENO)
        return true;
    if (mode == STREAM_FILE)
        return keep_end(fcntl(file, F_DUPFD_CLOEXEC, 0), theirs);
    if (mode != STREAM_PIPE)
        return keep_end(open("/dev/null", O_RDWR | O_CLOEXEC), theirs);
    if (number == PROCESS_CHANNEL)
        TRY(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) == 0);
    else
        TRY(pipe2(pair, O_CLOEXEC) == 0);
    *ours = pair[number == STDIN_FILENO];
    return keep_end(pair[number != STDIN_FILENO], theirs);
}

static bool prepare_child(const Spawn *spawn) {
    const ProcessOptions *options = spawn->options;
    TRY(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == spawn->parent);
    TRY(setpgid(0, 0) == 0);
    for (int number = 0; number < STREAM_COUNT; number++)
        TRY(spawn->ends[number] < 0 || dup2(spawn->ends[number], number) >= 0);
    TRY(!options->folder || chdir(options->folder) == 0);
    if (options->niceness)
        setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + options->niceness);
    bool is_limited = options->memory_limit > 0;
#ifdef __SANITIZE_ADDRESS__
    // A child with a channel is this program, whose shadow memory is past any limit.
    is_limited &= !options->channel;
#endif
    // Failing means that the inherited limit is lower already.
    if (is_limited)
        setrlimit(RLIMIT_DATA, &(struct rlimit){options->memory_limit, options->memory_limit});
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    // Outside the terminal's foreground group, writing to it could otherwise stop the child.
    for (int number = 1; number < NSIG; number++)
        signal(number, number == SIGTTOU ? SIG_IGN : SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    return sigprocmask(SIG_SETMASK, &none, NULL) == 0;
}

__attribute__((noinline, noreturn)) static void become_child(Spawn *spawn) {
    if (prepare_child(spawn))
        execve(spawn->program, (char *const *)spawn->options->arguments,
               (char *const *)spawn->environment);
    spawn->cause = errno;
    _exit(127);
}

// vfork, because copying the page tables of a process that holds LLVM or tensors takes
// milliseconds, and posix_spawn can neither set limits nor tie the child to its parent.
__attribute__((noinline)) static pid_t create_child(Spawn *spawn) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t id = vfork(); // NOLINT(bugprone-unsafe-functions)
    if (id == 0)
        become_child(spawn);
    if (id < 0)
        spawn->cause = errno;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return id < 0 ? 0 : id;
}

static bool start(Arena *arena, const ProcessOptions *options, Process *process, Error *error) {
    const char *name = options->arguments[0];
    Spawn spawn = {.options = options,
                   .program = process_find_program(arena, name),
                   .environment = changed_environment(arena, options->environment),
                   .ends = {-1, -1, -1, -1},
                   .parent = getpid()};
    if (!spawn.program)
        return fail(error, ERROR_MISSING, "cannot run %s: there is no such program", name);
    StreamMode modes[] = {options->input, options->output, options->errors,
                          options->channel ? STREAM_PIPE : STREAM_DEFAULT};
    int *ours[] = {&process->input, &process->output, &process->errors, &process->channel};
    for (int number = 0; number < STREAM_COUNT && !spawn.cause; number++)
        if (!open_stream(modes[number], options->file, number, ours[number], &spawn.ends[number]))
            spawn.cause = errno;
    if (!spawn.cause)
        process->id = create_child(&spawn);
    for (int number = 0; number < STREAM_COUNT; number++)
        close_descriptor(&spawn.ends[number]);
    if (!spawn.cause)
        return true;
    process_kill(process, NULL);
    close_streams(process);
    return fail(error, ERROR_SYSTEM, "cannot run %s: %s", name, strerror(spawn.cause));
}

bool process_start(const ProcessOptions *options, Process *process, Error *error) {
    Arena arena = {0};
    *process = (Process){.input = -1, .output = -1, .errors = -1, .channel = -1};
    bool ok = start(&arena, options, process, error);
    arena_release(&arena);
    return ok;
}

bool process_wait(Process *process, double deadline, Outcome *outcome) {
    int status = 0;
    struct rusage usage = {0};
    double pause = 50e-6;
    while (process->id &&
           TEMP_FAILURE_RETRY(wait4(process->id, &status, deadline ? WNOHANG : 0, &usage)) == 0) {
        TRY(clock_now() < deadline);
        clock_sleep(pause);
        pause = pause < 4e-3 ? 1.5 * pause : pause;
    }
    if (process->id)
        close_streams(process);
    process->id = 0;
    if (outcome) {
        int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
        *outcome = (Outcome){.status = signal ? 128 + signal : WEXITSTATUS(status),
                             .signal = signal,
                             .peak_bytes = (size_t)usage.ru_maxrss * 1024};
    }
    return true;
}

void process_kill(Process *process, Outcome *outcome) {
    if (process->id > 0) {
        kill(-process->id, SIGKILL);
        kill(process->id, SIGKILL);
    }
    process_wait(process, 0, outcome);
}

// Reads both outputs until they close. False if the deadline passes first.
static bool capture(const Process *process, double deadline, Text texts[2]) {
    struct pollfd streams[] = {{.fd = process->output, .events = POLLIN},
                               {.fd = process->errors, .events = POLLIN}};
    while (streams[0].fd >= 0 || streams[1].fd >= 0) {
        int wait = clock_milliseconds_until(deadline);
        TRY(wait != 0);
        if (poll(streams, 2, wait) <= 0)
            continue;
        for (int i = 0; i < 2; i++) {
            if (!streams[i].revents)
                continue;
            char chunk[64 * 1024];
            ssize_t bytes = TEMP_FAILURE_RETRY(read(streams[i].fd, chunk, sizeof chunk));
            if (bytes <= 0)
                streams[i].fd = -1;
            else if (texts[i].length < CAPTURE_LIMIT)
                text_append_bytes(&texts[i], chunk, (size_t)bytes);
        }
    }
    return true;
}

bool process_run(Arena *arena, const ProcessOptions *options, double deadline, Outcome *outcome,
                 Error *error) {
    ProcessOptions piped = *options;
    piped.input = STREAM_DISCARD;
    piped.output = piped.errors = STREAM_PIPE;
    double started = clock_now();
    Process process;
    *outcome = (Outcome){.out = "", .err = ""};
    TRY(process_start(&piped, &process, error));
    Text texts[2] = {{.arena = arena}, {.arena = arena}};
    bool ended = capture(&process, deadline, texts) && process_wait(&process, deadline, outcome);
    if (!ended)
        process_kill(&process, outcome);
    outcome->out = text_string(&texts[0]);
    outcome->out_bytes = texts[0].length;
    outcome->err = text_string(&texts[1]);
    return ended || fail(error, ERROR_TIMEOUT, "%s did not finish within %.3g s",
                         path_name(options->arguments[0]), deadline - started);
}

// glibc 2.28 has no sigabbrev_np.
#define NAMED(signal) [signal] = #signal
static const char *const signal_names[] = {
    NAMED(SIGHUP),  NAMED(SIGINT),  NAMED(SIGQUIT), NAMED(SIGILL),  NAMED(SIGTRAP), NAMED(SIGABRT),
    NAMED(SIGBUS),  NAMED(SIGFPE),  NAMED(SIGKILL), NAMED(SIGUSR1), NAMED(SIGSEGV), NAMED(SIGUSR2),
    NAMED(SIGPIPE), NAMED(SIGALRM), NAMED(SIGTERM), NAMED(SIGXCPU), NAMED(SIGXFSZ), NAMED(SIGSYS)};

const char *signal_name(int number) {
    return number < COUNT_OF(signal_names) ? signal_names[number] : NULL;
}

const char *outcome_describe(Arena *arena, const Outcome *outcome) {
    if (!outcome->signal)
        return arena_format(arena, "exited with status %d", outcome->status);
    const char *name = signal_name(outcome->signal);
    return name ? arena_format(arena, "was killed by %s", name)
                : arena_format(arena, "was killed by signal %d", outcome->signal);
}

char *process_own_path(Arena *arena) {
    return path_absolute(arena, "/proc/self/exe");
}

static bool is_program(const char *path) {
    return access(path, X_OK) == 0 && !folder_exists(path);
}

char *process_find_program(Arena *arena, const char *name) {
    if (strchr(name, '/'))
        return is_program(name) ? path_join(arena, path_absolute(arena, "."), name) : NULL;
    const char *search = getenv("PATH");
    char *rest = arena_string(arena, search ? search : "/usr/local/bin:/usr/bin:/bin");
    for (const char *folder; (folder = strsep(&rest, ":"));) {
        const char *path = path_join(arena, folder, name);
        if (is_program(path))
            return path_join(arena, path_absolute(arena, "."), path);
    }
    return NULL;
}

// The file holds "max 100000", or a quota and its period. 0 if there is no quota.
static long quota_cores(void) {
    Arena arena = {0};
    char *text = file_read(&arena, "/sys/fs/cgroup/cpu.max", 4096, NULL, &(Error){0});
    long quota = text ? strtol(text, &text, 10) : 0;
    long period = text ? strtol(text, NULL, 10) : 0;
    arena_release(&arena);
    return quota > 0 && period > 0 ? (quota + period - 1) / period : 0;
}

int process_core_count(void) {
    cpu_set_t allowed;
    long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    long quota = quota_cores();
    return (int)(quota && quota < cores ? quota : cores);
}
