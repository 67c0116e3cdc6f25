/* A host's events_stats summed over some of its batches, and the rates that flags are set by. */
#pragma once

#include "common/profile/overhead.h"

/* Of the batches that had a budget. Each spends its worst CPU's kernel time and the agent's. */
struct budget_use {
    uint64_t elapsed_ns, allowed_ns, spent_ns;
};

struct usage {
    uint64_t batches, samples;
    struct events_stats stats;
    struct overhead cost;
    struct budget_use budget;
    uint64_t thinning;  /* The most of any event. */
    uint64_t paused_ns; /* In each batch, that of whatever was paused longest. */
    uint64_t skew_readings;
    int64_t skew_ns; /* The reading nearest to 0, which a delay on the way has spoilt least. */
    /* The longest wait for a batch that was due, and the agent's interval at the time. */
    uint64_t silence_ns, interval_ns;
};

/* The batch must have been measured. Clear the result. */
struct usage usage_of(const struct batch *batch);
void usage_merge(struct usage *sum, const struct usage *more);
void usage_clear(struct usage *usage);

double usage_drop_rate(const struct usage *usage);
double usage_agent_overhead(const struct usage *usage);
/* That of the worst CPU. */
double usage_kernel_overhead(const struct usage *usage);
