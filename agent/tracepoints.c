#include "agent/tracepoints.h"

#include "agent/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A mount that is attached nowhere: nobody else sees it, and it ends with its descriptor. */
static int mount_detached(void)
{
    int setup = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
    if (setup < 0)
        return -1;
    int root = syscall(SYS_fsconfig, setup, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0
                   ? (int)syscall(SYS_fsmount, setup, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY)
                   : -1;
    close(setup);
    return root;
}

static int kept_root = -1;

static int open_tracefs(void)
{
    if (kept_root >= 0)
        return fcntl(kept_root, F_DUPFD_CLOEXEC, 0);
    g_autofree char *mounted = kernel_mount_point("tracefs");
    int root = mounted ? open(mounted, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    return root >= 0 ? root : mount_detached();
}

void tracepoints_keep_open(void)
{
    kept_root = open_tracefs();
}

/* Returns how many there were. */
static size_t report_matches(const char *folder, const char *pattern, tracepoint_found *found,
                             void *context)
{
    g_autofree char *below = g_strdelimit(g_strdup(pattern), ":", '/');
    g_autofree char *id_files = g_strconcat(folder, below, "/id", NULL);
    glob_t matches = { 0 };
    glob(id_files, 0, NULL, &matches);

    size_t count = 0;
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        g_autofree char *id = NULL;
        if (!g_file_get_contents(matches.gl_pathv[i], &id, NULL, NULL))
            continue;
        g_autofree char *name = g_path_get_dirname(matches.gl_pathv[i] + strlen(folder));
        g_autofree char *format_file = g_strconcat(folder, name, "/format", NULL);
        g_autofree char *format = NULL;
        g_file_get_contents(format_file, &format, NULL, NULL);
        found(context, g_strdelimit(name, "/", ':'), g_ascii_strtoull(id, NULL, 10), format);
        count++;
    }
    globfree(&matches);
    return count;
}

static bool explain_no_match(const char *folder, const char *pattern, GError **error)
{
    g_autofree char *known_id = g_strconcat(folder, "sched/sched_switch/id", NULL);
    if (access(known_id, R_OK) != 0 && errno == EACCES)
        return fail(error, ERROR_PERMISSION,
                    "cannot look up tracepoint '%s': tracefs is not readable; run as root or with "
                    "CAP_DAC_READ_SEARCH",
                    pattern);
    return fail(error, ERROR_USAGE,
                "this kernel has no tracepoint '%s'; check it against 'perf list tracepoint' or "
                "available_events in tracefs",
                pattern);
}

bool tracepoints_find(const char *pattern, tracepoint_found *found, void *context, GError **error)
{
    int root = open_tracefs();
    if (root < 0)
        return fail(error, ERROR_PERMISSION,
                    "cannot look up tracepoint '%s': tracefs can be neither read nor mounted (%s); "
                    "run as root or with CAP_SYS_ADMIN, or make /sys/kernel/tracing readable",
                    pattern, g_strerror(errno));
    g_autofree char *folder = g_strdup_printf("/proc/self/fd/%d/events/", root);
    bool matched = report_matches(folder, pattern, found, context) > 0 ||
                   explain_no_match(folder, pattern, error);
    close(root);
    return matched;
}

char *tracepoints_read(const char *file)
{
    const int root = open_tracefs();
    if (root < 0)
        return NULL;
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/%s", root, file);
    char *text = NULL;
    g_file_get_contents(path, &text, NULL, NULL);
    close(root);
    return text;
}

uint64_t tracepoints_id(const char *name)
{
    g_autofree char *file = g_strdelimit(g_strdup_printf("events/%s/id", name), ":", '/');
    g_autofree char *id = tracepoints_read(file);
    return id ? g_ascii_strtoull(id, NULL, 10) : 0;
}
