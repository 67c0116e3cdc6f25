/*
 * How often each CPU passes an open tracepoint. Samples do not show it: the tracepoint also slows
 * threads outside the scope, and one system call's slows every other.
 */
#pragma once

#include "common/base/cleanup.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct passes;

/* Starts counting. NULL without eBPF, or if the name is that of a kprobe or a uprobe. */
struct passes *passes_open(const char *tracepoint);
/* Accepts NULL. */
void passes_free(struct passes *passes);
DEFINE_AUTO(passes)

/* While it counts, it keeps the tracepoint open itself. Accepts NULL. */
void passes_enable(struct passes *passes, bool enabled);

/* A uint64_t for each possible CPU, since the last call. Valid until the next. */
const GArray *passes_take(struct passes *passes);
