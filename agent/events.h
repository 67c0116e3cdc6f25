/* From event names and rates, as users give them, to what perf_event_open takes. */
#pragma once

#include "agent/options.h"
#include "agent/probe_kind.h"

#include <linux/perf_event.h>

enum {
    EVENT_DEFAULT_FREQUENCY_HZ = 49,
};

struct event_spec {
    char *name;
    const char *group;           /* Its leader's name, or NULL. Members follow their leader. */
    bool is_most_precise;        /* attr.precise_ip may be lowered until the kernel takes it. */
    bool is_off_cpu;             /* Its context switches are to be weighted by the time blocked. */
    bool needs_kernel;           /* It was asked for with :k. */
    struct perf_event_attr attr; /* Only which event, its modifiers and its rate. */
    char *trace_format;          /* A tracepoint's, as tracefs gives it; or NULL. */
    struct probe_kind probe;
};

/* The struct event_spec of each event asked for, once each. The caller unrefs the result. */
GArray *events_resolve(const struct capture_request *request, uint64_t max_frequency_hz,
                       GError **error);

static inline bool event_is_member(const struct event_spec *event)
{
    return event->group && event->group != event->name;
}

/* Whether its period is in nanoseconds. */
bool event_is_clock(const struct perf_event_attr *attr);
/* Whether it needs a PMU. */
bool event_is_hardware(const struct perf_event_attr *attr);
/* Whether it is one whose own name, after its system's, starts so. */
bool event_is_tracepoint(const struct event_spec *event, const char *prefix);
/* The kernel's tracepoint behind it, which all system calls share; or NULL. The caller frees it. */
char *event_raw_tracepoint(const struct event_spec *event);
/* Whether it runs the kernel's code once for each unit of its period, sampled or not. */
bool event_has_hits(const struct event_spec *event);
/* Whether it fires about as often as context switches do. */
bool event_follows_switches(const struct event_spec *event);

static inline bool event_is_syscall(const struct event_spec *event)
{
    return event_is_tracepoint(event, "sys_");
}
