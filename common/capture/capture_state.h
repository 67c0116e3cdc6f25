/* The inside of a capture. capture.c takes records in and hands batches out; capture_delivery.c
 * applies each record when its turn comes. */
#pragma once

#include "common/capture/attribution.h"
#include "common/capture/capture.h"
#include "common/capture/counters.h"
#include "common/capture/order.h"
#include "common/capture/stacks.h"
#include "common/capture/waits.h"

enum {
    MAX_PERIOD_CHANGES = 64,
};

struct period_change {
    uint64_t from_ns, period;
};

struct record_source {
    struct perf_event_attr attr;
    uint32_t event;
    struct trace_format *trace_format;
    bool is_unwound; /* By the eBPF program. */
    bool is_off_cpu;
    GArray *periods; /* struct period_change, oldest first; or NULL. */
    GArray *outside; /* struct sample_sum, by CPU; or NULL. */
    uint64_t pushed;
    uint64_t counts[RECORD_TYPES]; /* In the open batch. */
};

/* What /proc said of a process just after its exec. */
struct exec_facts {
    struct namespaces namespaces;
    char *cgroup;
};

struct retired_id {
    uint64_t id, time_ns;
};

struct capture {
    char *proc_dir;
    bool skip_idle, is_replay, is_swapped, is_doubtful;
    struct cgroups *cgroups, *own_cgroups;
    GArray *sources; /* struct record_source */
    GHashTable *sources_by_id;
    GHashTable *periods_by_id;
    GArray *retired_ids; /* struct retired_id, oldest first. */

    struct order *order;
    struct binaries *binaries;
    struct tasks *tasks;
    struct unwinder *unwinder;
    bool is_x86_64;
    struct jit_maps *jit_maps;
    struct stacks *stacks;
    struct kernel_namer *kernel_namer;
    struct waits *waits;
    struct attribution *attribution;
    struct counters *counters;

    struct batch *batch;
    bool has_late_samples;
    struct capture_counts counts;
    uint64_t last_pushed_ns, pruned_ns, prunes;
    uint64_t newest_ns, round_ns; /* The latest time pushed: so far, and by the last round's end. */
    uint64_t unrepeated_losses;
};

static inline struct record_source *source_at(const struct capture *capture, uint32_t source)
{
    return ARRAY_AT(struct record_source, capture->sources, source);
}

/* As it ends, perf 6.1 and later repeats what LOST records said, in LOST_SAMPLES with no time. */
static inline bool is_loss_summary(const struct record_source *source, const struct record *record)
{
    return record->type == PERF_RECORD_LOST_SAMPLES && record->time_ns == 0 &&
           (source->attr.read_format & PERF_FORMAT_LOST);
}

/* The order's callback: `context` is the capture. Frees the item's attachment. */
void capture_deliver(void *context, const struct order_item *item);
/* Forgets exited tasks and unused files, at most once a second. */
void capture_prune_if_due(struct capture *capture, uint64_t now_ns);
