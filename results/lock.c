#include "results/lock.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

// Its holder removes the file, so one that we waited for may no longer bear the name. Opening it
// again asks the server, where `stat` might answer from NFS's cache.
static bool is_current(const ResultsLock *lock) {
    struct stat held, named;
    int again = open(lock->path, O_RDONLY | O_CLOEXEC);
    TRY(again >= 0);
    bool same = fstat(lock->descriptor, &held) == 0 && fstat(again, &named) == 0 &&
                held.st_ino == named.st_ino;
    close(again);
    return same;
}

ResultsLock results_lock(Arena *arena, const char *results_path) {
    const char *file = path_absolute(arena, results_path);
    ResultsLock lock = {
        .path = arena_format(arena, "%s/.%.200s.lock", path_folder(arena, file), path_name(file))};
    for (;;) {
        struct flock whole = {.l_type = F_WRLCK};
        lock.descriptor = open(lock.path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
        if (lock.descriptor >= 0)
            fchmod(lock.descriptor, 0666); // for the folder's other users
        bool held = lock.descriptor >= 0 &&
                    TEMP_FAILURE_RETRY(fcntl(lock.descriptor, F_OFD_SETLKW, &whole)) == 0;
        if (held && is_current(&lock))
            break;
        if (!held && errno != ESTALE) {
            lock.problem = errno;
            return lock;
        }
        if (lock.descriptor >= 0)
            close(lock.descriptor);
    }
    file_remove_unfinished(file);
    return lock;
}

void results_unlock(ResultsLock lock) {
    if (lock.descriptor < 0)
        return;
    unlink(lock.path);
    close(lock.descriptor);
}
