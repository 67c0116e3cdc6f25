/*
 * How often each CPU passes an open event. Samples do not show it: the event also slows threads
 * outside the scope, and one system call's tracepoint slows every other.
 */
#pragma once

#include "agent/hit_counter.h"
#include "common/base/cleanup.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct passes;

/* Starts counting at one of the kernel's own tracepoints. NULL without eBPF. */
struct passes *passes_open_program(const char *tracepoint);
/* Takes the counter, which costs more than a program, and starts it. NULL if that is refused. */
struct passes *passes_open_counter(struct hit_counter *counter);
/* Accepts NULL. */
void passes_free(struct passes *passes);
DEFINE_AUTO(passes)

/* While it counts, it keeps the event open itself. Accepts NULL. */
void passes_enable(struct passes *passes, bool enabled);
/* Takes in the CPUs that have come online. Accepts NULL. */
void passes_follow_cpus(struct passes *passes);

/* A uint64_t for each possible CPU, since the last call. Valid until the next. */
const GArray *passes_take(struct passes *passes);

/* See hit_counter_alarm_fd(). -1 for a program, and for NULL. */
int passes_alarm_fd(const struct passes *passes);
