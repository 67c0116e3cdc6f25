#include "agent/spool.h"

#include "common/profile/batch_codec.h"
#include "schema/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define MANIFEST "spool.ini"
#define OPENING "opening"
#define WAITING ".batch"
#define ASIDE ".aside"

enum {
    SPOOL_FORMAT = 1,
    NUMBER_DIGITS = 20,
    MAX_MANIFEST_BYTES = 64 << 10,
    BLOCK_BYTES = 4096,
    WINDOW = 1024,
    MAX_ASIDE = 16,
    /* The disk keeps this much free, or a twentieth of its size if that is less. */
    DISK_RESERVE_BYTES = 512 << 20,
};

struct spool {
    char *folder;
    uint64_t max_bytes;
    int fd; /* Holds the lock; -1 until the folder has been read. */
    bool is_attached, follows_kill;
    enum spool_mark mark;
    uint64_t inherited_drops;

    uint64_t count, waiting_bytes, aside_bytes;
    GArray *window; /* The lowest numbers, rising. Those past it are found by a scan. */
    GArray *aside;  /* Numbers. */
    uint64_t next_number, synced_number;
    uint64_t passed_number; /* Files up to this one are done with, though some may remain. */
};

struct file_name {
    char text[NUMBER_DIGITS + sizeof(WAITING)];
};

static struct file_name name_of(uint64_t number, const char *suffix)
{
    struct file_name name;
    snprintf(name.text, sizeof(name.text), "%020" PRIu64 "%s", number, suffix);
    return name;
}

/* 0 if the name is not one of ours. */
static uint64_t number_of(const char *name, const char *suffix)
{
    if (strspn(name, "0123456789") != NUMBER_DIGITS || strcmp(name + NUMBER_DIGITS, suffix) != 0)
        return 0;
    uint64_t number = g_ascii_strtoull(name, NULL, 10);
    return number <= INT64_MAX ? number : 0;
}

static uint64_t whole_blocks(uint64_t size_bytes)
{
    return (MAX(size_bytes, 1) + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

/* 0 unless it is a plain file. */
static uint64_t space_of(const struct spool *spool, const char *name)
{
    struct stat status;
    return fstatat(spool->fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode)
               ? whole_blocks((uint64_t)status.st_size)
               : 0;
}

static bool fail_to_write(const struct spool *spool, int cause, GError **error)
{
    bool is_disk = cause == ENOSPC || cause == EDQUOT || cause == EROFS || cause == EIO;
    return fail(error, is_disk ? ERROR_UNAVAILABLE : ERROR_PERMISSION,
                "cannot use the state folder '%s': %s; %s", spool->folder, g_strerror(cause),
                is_disk ? "check its disk, or give --state a folder on another"
                        : "give --state a folder that this user can write");
}

char *spool_default_folder(const char *host)
{
    g_autofree char *name = g_strdelimit(g_strdup_printf("host-%.200s", host), "/", '_');
    return g_build_filename(geteuid() == 0 ? "/var/lib" : g_get_user_state_dir(), "fleetprof-agent",
                            name, NULL);
}

struct spool *spool_new(const char *folder, uint64_t max_bytes)
{
    struct spool *spool = g_new(struct spool, 1);
    *spool = (struct spool){
        .folder = g_strdup(folder),
        .max_bytes = max_bytes,
        .fd = -1,
        .window = ARRAY_NEW(uint64_t),
        .aside = ARRAY_NEW(uint64_t),
        .next_number = 1,
    };
    return spool;
}

void spool_free(struct spool *spool)
{
    if (!spool)
        return;
    if (spool->fd >= 0)
        close(spool->fd);
    g_array_unref(spool->window);
    g_array_unref(spool->aside);
    g_free(spool->folder);
    g_free(spool);
}

static int compare_numbers(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void keep_lowest(GArray *numbers)
{
    g_array_sort(numbers, compare_numbers);
    g_array_set_size(numbers, MIN(numbers->len, WINDOW));
}

static void add_number(GArray *numbers, uint64_t number)
{
    g_array_append_val(numbers, number);
    if (numbers->len == 2 * WINDOW)
        keep_lowest(numbers);
}

static void scan(struct spool *spool)
{
    spool->count = spool->waiting_bytes = spool->aside_bytes = 0;
    g_array_set_size(spool->window, 0);
    g_array_set_size(spool->aside, 0);
    g_autoptr(GDir) entries = g_dir_open(spool->folder, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        uint64_t waiting = number_of(name, WAITING), aside = number_of(name, ASIDE);
        if (MAX(waiting, aside) >= spool->next_number) {
            spool->synced_number = MAX(waiting, aside);
            spool->next_number = spool->synced_number + 1;
        }
        uint64_t space_bytes = waiting || aside ? space_of(spool, name) : 0;
        if (space_bytes && aside) {
            spool->aside_bytes += space_bytes;
            add_number(spool->aside, aside);
        } else if (space_bytes && waiting > spool->passed_number) {
            spool->waiting_bytes += space_bytes;
            spool->count++;
            add_number(spool->window, waiting);
        }
    }
    keep_lowest(spool->window);
    keep_lowest(spool->aside);
}

static GBytes *read_file(const struct spool *spool, const char *name, size_t max_bytes,
                         GError **error)
{
    int fd = openat(spool->fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    g_autofree char *data = NULL;
    ssize_t size_bytes = -1;
    if (fd >= 0 && fstat(fd, &status) == 0) {
        size_t want_bytes = MIN((size_t)status.st_size, max_bytes);
        data = g_malloc(want_bytes + 1);
        size_bytes = read(fd, data, want_bytes);
    }
    int cause = errno;
    if (fd >= 0)
        close(fd);
    if (size_bytes >= 0)
        return g_bytes_new_take(g_steal_pointer(&data), (size_t)size_bytes);
    bool may_pass = cause == EMFILE || cause == ENFILE || cause == ENOMEM;
    error_set(error, may_pass ? ERROR_UNAVAILABLE : ERROR_SYSTEM, "cannot read %s/%s: %s",
              spool->folder, name, g_strerror(cause));
    return NULL;
}

/* Returns 0 or an errno. A failure leaves no file. */
static int write_file(const struct spool *spool, const char *name, const char *data,
                      size_t size_bytes)
{
    int fd = openat(spool->fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno;
    int cause = 0;
    for (size_t done_bytes = 0; !cause && done_bytes < size_bytes;) {
        ssize_t written = write(fd, data + done_bytes, size_bytes - done_bytes);
        if (written > 0)
            done_bytes += (size_t)written;
        else
            cause = written < 0 ? errno : ENOSPC;
    }
    if (close(fd) != 0 && !cause)
        cause = errno;
    if (cause)
        unlinkat(spool->fd, name, 0);
    return cause;
}

static int replace_file(const struct spool *spool, const char *name, const char *data,
                        size_t size_bytes)
{
    if (unlinkat(spool->fd, name, 0) != 0 && errno != ENOENT)
        return errno;
    return write_file(spool, name, data, size_bytes);
}

static int write_manifest(const struct spool *spool, uint64_t drops)
{
    g_autofree char *text =
        g_strdup_printf("[spool]\nformat=%d\ndropped=%" PRIu64 "\n", SPOOL_FORMAT, drops);
    return replace_file(spool, MANIFEST, text, strlen(text));
}

/* One that is missing or torn stands for this format, as each batch is checked in any case. */
static bool read_manifest(const struct spool *spool, uint64_t *drops, GError **error)
{
    g_autoptr(GBytes) text = read_file(spool, MANIFEST, MAX_MANIFEST_BYTES, NULL);
    g_autoptr(GKeyFile) manifest = g_key_file_new();
    if (text && g_bytes_get_size(text))
        g_key_file_load_from_bytes(manifest, text, G_KEY_FILE_NONE, NULL);
    uint64_t format = g_key_file_get_uint64(manifest, "spool", "format", NULL);
    *drops = MIN(g_key_file_get_uint64(manifest, "spool", "dropped", NULL), UINT32_MAX);
    return format <= SPOOL_FORMAT ||
           fail(error, ERROR_VERSION,
                "the spool in '%s' has format %" PRIu64 ", newer than the %d that this agent "
                "knows; upgrade the agent, or give another folder to --state",
                spool->folder, format, SPOOL_FORMAT);
}

static bool lock_folder(const struct spool *spool, GError **error)
{
    if (flock(spool->fd, LOCK_EX | LOCK_NB) == 0)
        return true;
    return errno != EWOULDBLOCK
               ? fail_to_write(spool, errno, error)
               : fail(error, ERROR_SYSTEM,
                      "the state folder '%s' is in use by another agent; stop it, or give this one "
                      "its own --host and --state",
                      spool->folder);
}

static void detach(struct spool *spool)
{
    close(spool->fd);
    spool->fd = -1;
    spool->is_attached = false;
    spool->mark = SPOOL_UNMARKED;
}

/* `drops` are those that it reports. */
static bool is_whole_batch(GBytes *bytes, uint64_t *drops)
{
    struct cursor input = cursor_over(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    AUTO(batch) batch = batch_new(NULL);
    if (!batch_unpack_parts(batch, BATCH_PART_STATS, &input, NULL) || input.left_bytes)
        return false;
    *drops = MIN(batch->stats.dropped_batches, UINT32_MAX);
    return true;
}

/* Only a run that was killed leaves the file, and it holds a batch if that run made no other. */
static void inherit_opening(struct spool *spool)
{
    g_autoptr(GBytes) opening = read_file(spool, OPENING, LIMIT_PACKED_BATCH_BYTES, NULL);
    spool->follows_kill = opening != NULL;
    uint64_t drops;
    if (opening && is_whole_batch(opening, &drops) && spool->next_number <= INT64_MAX &&
        renameat(spool->fd, OPENING, spool->fd, name_of(spool->next_number, WAITING).text) == 0)
        scan(spool);
}

bool spool_attach(struct spool *spool, GError **error)
{
    if (spool->is_attached)
        return true;
    bool is_new = spool->fd < 0;
    if (is_new && g_mkdir_with_parents(spool->folder, 0700) == 0)
        spool->fd = open(spool->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (spool->fd < 0)
        return fail_to_write(spool, errno, error);
    uint64_t drops;
    if (!lock_folder(spool, error) || !read_manifest(spool, &drops, error)) {
        detach(spool);
        return false;
    }
    if (is_new) {
        spool->inherited_drops += drops;
        spool->passed_number = 0;
        scan(spool);
        inherit_opening(spool);
    }
    int cause = write_manifest(spool, 0);
    spool->is_attached = cause == 0;
    return spool->is_attached || fail_to_write(spool, cause, error);
}

void spool_leave_drops(struct spool *spool, uint64_t drops)
{
    if (drops && spool->is_attached)
        write_manifest(spool, drops);
}

uint64_t spool_take_drops(struct spool *spool)
{
    uint64_t drops = spool->inherited_drops;
    spool->inherited_drops = 0;
    return drops;
}

static bool check_disk(const struct spool *spool, const struct statvfs *disk, uint64_t space_bytes,
                       GError **error)
{
    if (disk->f_flag & ST_RDONLY)
        return fail_to_write(spool, EROFS, error);
    /* A file system that has no fixed number of blocks or inodes gives 0 for it. */
    uint64_t reserve_bytes = MIN(disk->f_blocks * disk->f_frsize / 20, DISK_RESERVE_BYTES);
    if ((disk->f_blocks && disk->f_bavail * disk->f_frsize < reserve_bytes + space_bytes) ||
        disk->f_favail < MIN(disk->f_files / 20, DISK_RESERVE_BYTES / BLOCK_BYTES))
        return fail(error, ERROR_UNAVAILABLE,
                    "the disk of '%s' is nearly full; free some space, or give --state a folder on "
                    "another",
                    spool->folder);
    return true;
}

bool spool_admits(struct spool *spool, size_t size_bytes, GError **error)
{
    struct stat folder;
    if (spool->fd >= 0 && fstat(spool->fd, &folder) == 0 && folder.st_nlink == 0)
        detach(spool); /* Someone removed it. */
    if (!spool_attach(spool, error))
        return false;
    uint64_t space_bytes = whole_blocks(size_bytes);
    if (space_bytes + spool->aside_bytes > spool->max_bytes)
        return fail(error, ERROR_LIMIT, "a batch is too large for the spool; raise --spool-size");

    struct statvfs disk;
    if (fstatvfs(spool->fd, &disk) != 0)
        return fail_to_write(spool, errno, error);
    return check_disk(spool, &disk, space_bytes, error);
}

bool spool_check_folder(const char *folder, GError **error)
{
    AUTO(spool) spool = spool_new(folder, SPOOL_DEFAULT_BYTES);
    g_autofree char *existing = g_canonicalize_filename(folder, NULL);
    struct statvfs disk;
    while (statvfs(existing, &disk) != 0) {
        if (errno != ENOENT)
            return fail_to_write(spool, errno, error);
        g_autofree char *missing = existing;
        existing = g_path_get_dirname(missing);
    }
    if (!g_file_test(existing, G_FILE_TEST_IS_DIR))
        return fail_to_write(spool, ENOTDIR, error);
    if (faccessat(AT_FDCWD, existing, W_OK | X_OK, AT_EACCESS) != 0)
        return fail_to_write(spool, errno, error);
    return check_disk(spool, &disk, BLOCK_BYTES, error);
}

bool spool_has_room(const struct spool *spool, size_t size_bytes)
{
    return spool->waiting_bytes + spool->aside_bytes + whole_blocks(size_bytes) <= spool->max_bytes;
}

uint64_t spool_put(struct spool *spool, GBytes *batch, GError **error)
{
    size_t size_bytes;
    const char *data = g_bytes_get_data(batch, &size_bytes);
    if (spool->next_number > INT64_MAX) {
        error_set(error, ERROR_LIMIT, "the spool has run out of numbers; empty '%s'",
                  spool->folder);
        return 0;
    }
    uint64_t number = spool->next_number++;
    int cause = write_file(spool, name_of(number, WAITING).text, data, size_bytes);
    if (cause) {
        fail_to_write(spool, cause, error);
        return 0;
    }
    if (spool->window->len == spool->count && spool->count < WINDOW)
        g_array_append_val(spool->window, number);
    spool->count++;
    spool->waiting_bytes += whole_blocks(size_bytes);
    return number;
}

enum spool_mark spool_mark(const struct spool *spool)
{
    return spool->mark;
}

void spool_set_mark(struct spool *spool, enum spool_mark mark, GBytes *opening)
{
    if (spool->fd < 0)
        return;
    if (mark == SPOOL_UNMARKED) {
        if (unlinkat(spool->fd, OPENING, 0) == 0 || errno == ENOENT)
            spool->mark = mark;
        return;
    }
    if (mark == SPOOL_OPENING && replace_file(spool, OPENING, g_bytes_get_data(opening, NULL),
                                              g_bytes_get_size(opening)) == 0) {
        spool->mark = mark;
        return;
    }
    /* An empty file fits on a full disk. */
    const int fd = openat(spool->fd, OPENING,
                          O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd >= 0 && close(fd) == 0)
        spool->mark = SPOOL_RUNNING;
}

bool spool_follows_kill(const struct spool *spool)
{
    return spool->follows_kill;
}

void spool_sync(struct spool *spool)
{
    uint64_t oldest = spool_oldest(spool), first = MAX(oldest, spool->synced_number + 1);
    if (!oldest || first == spool->next_number)
        return;
    for (uint64_t number = first; number < spool->next_number; number++) {
        int fd = openat(spool->fd, name_of(number, WAITING).text, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            continue;
        fdatasync(fd);
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED); /* The host has better uses for its cache. */
        close(fd);
    }
    fsync(spool->fd);
    spool->synced_number = spool->next_number - 1;
}

uint64_t spool_count(const struct spool *spool)
{
    return spool->count;
}

uint64_t spool_oldest(struct spool *spool)
{
    if (!spool->window->len && (spool->count || spool->waiting_bytes))
        scan(spool);
    return spool->window->len ? *ARRAY_AT(uint64_t, spool->window, 0) : 0;
}

GBytes *spool_read(struct spool *spool, uint64_t number, uint64_t *drops, GError **error)
{
    const struct file_name name = name_of(number, WAITING);
    g_autoptr(GBytes) bytes = read_file(spool, name.text, LIMIT_PACKED_BATCH_BYTES + 1, error);
    if (!bytes)
        return NULL;
    if (!is_whole_batch(bytes, drops)) {
        error_set(error, ERROR_FORMAT, "%s/%s is torn or damaged", spool->folder, name.text);
        return NULL;
    }
    return g_bytes_ref(bytes);
}

/* Returns the space that its file takes. */
static uint64_t withdraw(struct spool *spool, uint64_t number)
{
    uint64_t space_bytes = space_of(spool, name_of(number, WAITING).text);
    spool->waiting_bytes -= MIN(space_bytes, spool->waiting_bytes);
    spool->count -= spool->count > 0;
    guint position;
    if (g_array_binary_search(spool->window, &number, compare_numbers, &position)) {
        g_array_remove_index(spool->window, position);
        if (position == 0)
            spool->passed_number = number;
    }
    return space_bytes;
}

bool spool_remove(struct spool *spool, uint64_t number)
{
    if (!withdraw(spool, number))
        scan(spool); /* Someone else removed it, and so perhaps others. */
    return unlinkat(spool->fd, name_of(number, WAITING).text, 0) == 0 || errno == ENOENT;
}

char *spool_set_aside(struct spool *spool, uint64_t number)
{
    const struct file_name name = name_of(number, ASIDE), old_name = name_of(number, WAITING);
    uint64_t share_bytes = spool->max_bytes / 4, space_bytes = space_of(spool, old_name.text);
    if (space_bytes > share_bytes ||
        renameat(spool->fd, old_name.text, spool->fd, name.text) != 0) {
        spool_remove(spool, number);
        return NULL;
    }
    withdraw(spool, number);
    spool->waiting_bytes -= MIN(space_bytes, spool->waiting_bytes);
    spool->aside_bytes += space_bytes;
    g_array_append_val(spool->aside, number);
    while (spool->aside->len > MAX_ASIDE ||
           (spool->aside->len > 1 && spool->aside_bytes > share_bytes)) {
        const struct file_name oldest = name_of(*ARRAY_AT(uint64_t, spool->aside, 0), ASIDE);
        uint64_t freed_bytes = space_of(spool, oldest.text);
        spool->aside_bytes -= MIN(freed_bytes, spool->aside_bytes);
        unlinkat(spool->fd, oldest.text, 0);
        g_array_remove_index(spool->aside, 0);
    }
    return g_build_filename(spool->folder, name.text, NULL);
}
