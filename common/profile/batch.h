/*
 * A batch: one host's samples and events_stats for one interval. It is what an agent sends, what a
 * recording holds and what a query reads. schema/batch.md gives its packed form.
 *
 * Not thread-safe. Strings belong to the batch: set them with batch_intern(). A writer may leave
 * one NULL; in an unpacked batch it is "".
 */
#pragma once

#include "common/base/cleanup.h"
#include "common/base/error.h"
#include "common/profile/events_stats.h"
#include "common/profile/stack_table.h"

#define CID_HOST "host"
#define COMM_OTHERS "[others]" /* Threads that share a row. */
#define CPU_UNKNOWN UINT32_MAX
#define PID_UNKNOWN UINT32_MAX
#define EVENT_NONE UINT32_MAX

enum batch_origin {
    BATCH_FROM_AGENT,     /* More will follow, unless the batch is final. */
    BATCH_FROM_RECORDING, /* `fleetprof record`. */
    BATCH_FROM_FILE,      /* Converted from another tool's file. */
};

struct batch_header {
    /* The batch's id. A run is one life of an agent, and its batches count from 0. */
    const char *host;
    uint64_t run;
    uint64_t sequence;
    uint64_t sweep; /* The id of the sweep that it belongs to; 0 in the continuous profile. */

    uint64_t start_ns, end_ns; /* By the host's clock. Every sample lies within, ends included. */
    uint64_t interval_ns;      /* How often this run sends; 0 if it is not an agent's. */
    uint32_t budget_ppm; /* The share of a CPU that the capture may cost; 0 if there is no limit. */
    uint32_t origin;     /* enum batch_origin */
    uint32_t is_final;   /* The run ended in good order with this batch. */
    uint32_t follows_kill; /* The run before it had no final batch. */
    const char *version;   /* Of the program that wrote it. */
    const char *kernel;    /* As `uname -r` prints it. */
};

struct label {
    const char *key, *value;
};

struct batch_event {
    const char *name;
    const char *unit;      /* Of the period: "nanoseconds", "bytes", or "" for a count. */
    uint64_t frequency_hz; /* As asked for; one of these two is 0. */
    uint64_t fixed_period;
    /* To keep to its budget the agent took as few as one sample in so many; 0 if it took all. */
    uint64_t thinning;
    uint64_t
        paused_ns;     /* For the same reason it was off this long. Its periods make up for that. */
    const char *group; /* The name of its group's leader, or "" if it is in none. */
    /* Set if it had to share a counter, and so ran for only part of the time. */
    uint64_t enabled_ns, running_ns;
    uint32_t is_default; /* Its file says to show this one of several. */
    struct loss lost;
    uint64_t throttles;
    uint64_t samples; /* Set by batch_measure_stacks(), for readers of the stats alone. */
    uint64_t
        scaling; /* Not packed. In a store's sums: how much of the periods is due to scaling. */
};

struct record_count {
    const char *type; /* perf's name without PERF_RECORD_: "SAMPLE", "MMAP2". */
    uint32_t event;   /* EVENT_NONE for records that belong to no event. Rows never overlap. */
    uint64_t count;
};

/* One cgroup. Those of one container share its cid. */
struct batch_container {
    const char *cid;
    const char *cgroup; /* The path below the hierarchy's root, or "". */
    /* What people call it, as far as the cgroup's path and the runtime's files tell; else "". */
    const char *name, *image, *pod, *namespace, *unit;
    /* In the interval, without the cgroups below it. */
    uint64_t cpu_ns, throttled_ns, throttled_periods;
};

struct cpu_socket {
    uint32_t cpu, socket;
};

/* A thread under one name in one cgroup: after an exec or a move it has a second row. */
struct batch_thread {
    uint32_t pid, tid; /* In the host's pid namespace, or PID_UNKNOWN. */
    const char *comm;
    uint32_t container;
    uint64_t cidns; /* The inode of its cgroup namespace, or 0. */
    /* Labels of its own, as pprof's samples have: "key=value&...", percent-encoded; or "". */
    const char *labels;
    uint64_t major_faults, minor_faults, run_ns; /* In the interval. */
    /* Set by batch_measure_stacks(), so that a query can report it without reading a stack. */
    struct stack_quality quality;
};

/* One thread's calls of one system call that returned in the interval. */
struct batch_syscall {
    uint32_t thread;
    const char *name;
    uint64_t calls, errors;
    uint64_t total_ns, min_ns, max_ns;
    uint64_t squares_high, squares_low; /* The 128-bit sum of each call's nanoseconds squared. */
};

/* How many of those calls fell in one bucket of latency_bucket.h. */
struct syscall_bucket {
    uint32_t syscall, bucket;
    uint64_t calls;
};

struct sample {
    uint64_t time_ns;
    uint64_t period; /* Of all `count` samples together. */
    uint64_t weight;
    uint64_t ip;           /* As the CPU had it, where a file says; else 0. */
    uint64_t data_address; /* What a fault or a memory access touched, or 0. */
    const char *trace;     /* A tracepoint's fields, as text. */
    uint64_t count;        /* 1, but for sources that hold sums. */
    uint32_t event, thread, stack;
    uint32_t cpu; /* Or CPU_UNKNOWN. */
};

struct batch {
    struct batch_header header;
    struct events_stats stats;
    GArray *labels;          /* struct label */
    GArray *events;          /* struct batch_event */
    GArray *record_counts;   /* struct record_count */
    GArray *cpu_costs;       /* struct cpu_cost */
    GArray *sockets;         /* struct cpu_socket, by CPU */
    GArray *containers;      /* struct batch_container */
    GArray *threads;         /* struct batch_thread */
    GArray *syscalls;        /* struct batch_syscall */
    GArray *syscall_buckets; /* struct syscall_bucket */
    GArray *samples;         /* struct sample, in time order */
    struct stack_table *stacks;
    bool has_quality;      /* Its threads' `quality` is already set. Its stacks may lack callers. */
    size_t trace_bytes;    /* Of all samples. A writer adds to it, for batch_is_full(). */
    size_t unpacked_bytes; /* What was decompressed to read it, which bounds its strings. */
    /* Not packed: a collector's store sets them. The sender's clock minus the collector's. */
    bool has_skew;
    int64_t skew_ns;
    /* If it stands for several of one run: how many follow the first, and the time between them. */
    uint64_t merged_batches;
    int64_t pause_ns;

    GStringChunk *strings; /* Private. */
};

/* Batches may share a stack table, of which this takes a reference. NULL makes a new one. */
struct batch *batch_new(struct stack_table *stacks);
/* Accepts NULL. */
void batch_free(struct batch *batch);
DEFINE_AUTO(batch)

/* A copy that lives as long as the batch. NULL gives "". */
const char *batch_intern(struct batch *batch, const char *text);

/* Replaces the value if the key is there. */
void batch_set_label(struct batch *batch, const char *key, const char *value);
/* NULL if the batch has no such label. */
const char *batch_label(const struct batch *batch, const char *key);

/* The thread's own label or else the batch's, or NULL. The result may live in `scratch`. */
const char *batch_thread_label(const struct batch *batch, const struct batch_thread *thread,
                               const char *key, GString *scratch);

/* Adds to the row for this type and event. Searches the rows, so sum hot counts elsewhere first. */
void batch_count_records(struct batch *batch, const char *type, uint32_t event, uint64_t count);

/* Moves the batch and its samples in time. The sum wraps, so a shift may be backwards. */
void batch_shift_times(struct batch *batch, uint64_t shift_ns);

/* Sets every thread's `quality` and every event's `samples`. */
void batch_measure_stacks(struct batch *batch);

/* A host's name is 1 to LIMIT_NAME_BYTES of printable UTF-8. The error is ERROR_USAGE. */
bool host_name_check(const char *name, GError **error);

/* Splits KEY=VALUE and trims both. The caller frees them. The error is ERROR_USAGE. */
bool label_parse(const char *text, char **key, char **value, GError **error);

/* A sample's period, with the time made up for in which its event did not run. */
uint64_t batch_event_scale(const struct batch_event *event, uint64_t period);

/* All that is left of a run that was killed before its first batch. It is no sign of life. */
static inline bool header_is_opening(const struct batch_header *header)
{
    return header->origin == BATCH_FROM_AGENT && header->sequence == 0 && !header->is_final &&
           !header->sweep && header->start_ns == header->end_ns;
}

static inline uint64_t batch_elapsed_ns(const struct batch *batch)
{
    return batch->header.end_ns - batch->header.start_ns - (uint64_t)batch->pause_ns;
}

/* For how long the budget had a source turned off: the longest of any that loses data. */
uint64_t batch_paused_ns(const struct batch *batch);

static inline const struct batch_thread *batch_thread_at(const struct batch *batch, uint32_t thread)
{
    return ARRAY_AT(struct batch_thread, batch->threads, thread);
}

static inline const struct batch_container *batch_container_of(const struct batch *batch,
                                                               const struct batch_thread *thread)
{
    return ARRAY_AT(struct batch_container, batch->containers, thread->container);
}
