#include "agent/probe_kind.h"

#include "agent/stack_walk.h"
#include "agent/tracepoints.h"
#include "common/capture/procfs.h"

#include <string.h>
#include <unistd.h>

/* On x86-64: nop, push, and relative calls and jumps. Some kernels know a few more. */
static bool is_emulated(const uint8_t code[2])
{
    const bool is_push = (code[code[0] == 0x41] & 0xf8) == 0x50;
    const bool is_branch = code[0] == 0xe8 || code[0] == 0xe9 || code[0] == 0xeb ||
                           (code[0] & 0xf0) == 0x70 ||
                           (code[0] == 0x0f && (code[1] & 0xf0) == 0x80);
    return HOST_IS_X86_64 && (code[0] == 0x90 || is_push || is_branch);
}

static bool is_stepped_at(const char *path, uint64_t offset)
{
    const int fd = procfs_open_stored("/proc", (uint32_t)getpid(), path);
    if (fd < 0)
        return true;
    uint8_t code[2];
    const bool is_read = pread(fd, code, sizeof(code), (off_t)offset) == sizeof(code);
    close(fd);
    return !is_read || !is_emulated(code);
}

static bool is_stepped_uprobe(const char *name, const char *host_root)
{
    g_autofree char *definitions = tracepoints_read("uprobe_events");
    g_autofree char *own = g_strdelimit(g_regex_escape_string(name, -1), ":", '/');
    g_autofree char *pattern = g_strdup_printf("^[pr]:%s (.+?):0x([0-9a-f]+)", own);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!definitions || !regex || !g_regex_match(regex, definitions, 0, &match))
        return false;
    g_autofree char *file = g_match_info_fetch(match, 1);
    g_autofree char *offset = g_match_info_fetch(match, 2);
    g_autofree char *path = g_build_filename(host_root, file, NULL);
    return is_stepped_at(path, g_ascii_strtoull(offset, NULL, 16));
}

struct probe_kind probe_kind_of(const char *name, const char *format, const char *host_root)
{
    const bool is_return = format && strstr(format, " __probe_ret_ip;");
    if (!is_return && !(format && strstr(format, " __probe_ip;")))
        return (struct probe_kind){ 0 };
    return (struct probe_kind){ is_return ? 2 : 1, is_stepped_uprobe(name, host_root) };
}
