/* Scales the samples of a source that ran in slices, so that they stand for all the time. Pure. */
#pragma once

#include "common/profile/batch.h"

/* What the passes of a set's tracepoints took on a CPU, since the last such time. */
struct pass_cost {
    uint64_t time_ns, cost_ns;
    uint32_t cpu, set;
};

struct sliced_event {
    bool is_included;
    double hit_ns; /* What one costs its thread. 0 for a clock or a counter, which is not slowed. */
};

/* Times are those of the samples. */
struct slicing {
    uint32_t set;
    const struct sliced_event *events; /* One for each of the batch's. */
    const GArray *pauses, *pass_costs;
    double sample_ns;
    uint64_t start_ns, end_ns; /* Of the batch. */
};

void slices_scale(struct batch *batch, const struct slicing *slicing);
