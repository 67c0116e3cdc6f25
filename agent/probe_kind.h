/* What a hit takes of a tracepoint that is a kprobe or a uprobe, as `perf probe` defines them. */
#pragma once

#include <stdbool.h>

struct probe_kind {
    unsigned traps;  /* Into the kernel: 0 if it is no probe, and 2 if it is for a return. */
    bool is_stepped; /* The kernel then single-steps the instruction, as it cannot emulate it. */
};

/*
 * For "SYSTEM:NAME" and the text of its format, which may be NULL. A uprobe's file is looked for
 * below `host_root`, and counts as stepped if it is not there.
 */
struct probe_kind probe_kind_of(const char *name, const char *format, const char *host_root);
