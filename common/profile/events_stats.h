/* What a capture lost and what it cost, and the rates that follow from that. */
#pragma once

#include <stdint.h>

struct loss {
    uint64_t
        samples; /* Summed over PERF_RECORD_LOST_SAMPLES: the hardware or kernel dropped them. */
    uint64_t records; /* Summed over PERF_RECORD_LOST: the reader fell behind. */
    uint64_t twice;   /* Those that the source put in both figures, as perf does. */
};

/* One interval of one host. Loss and throttling are totals over all its events. */
struct events_stats {
    struct loss lost;
    uint64_t lost_sideband; /* Fork, mmap and such records. No sample is lost, but names may be. */
    uint64_t throttles;
    uint64_t major_faults, minor_faults;
    uint64_t lost_activity;   /* Threads' and system calls' figures that found no room. */
    uint64_t dropped_batches; /* Earlier ones that the agent could not keep for the collector. */
    /* To keep to its budget the agent did not follow these for so long. */
    uint64_t sideband_paused_ns, syscalls_paused_ns, exits_paused_ns, scope_paused_ns;
    uint64_t filter_paused_ns; /* And for so long it filtered cgroups in the kernel's place. */
    uint64_t agent_cpu_ns;
    uint64_t agent_memory_bytes; /* Resident, at the end of the interval. */
};

/* How often a kind of work was done, and an estimate of the time it took. */
struct cost {
    uint64_t count;
    uint64_t time_ns;
};

/* The kernel's work for the capture on one CPU. */
struct cpu_cost {
    uint32_t cpu;
    struct cost sampling, multiplexing, sideband;
    struct cost probes; /* Our eBPF programs, and the hits of events that gave no sample. */
};

/* Samples that never arrived, each counted once. */
uint64_t loss_total(const struct loss *loss);
void loss_add(struct loss *sum, const struct loss *more);
/* lost / (samples + lost), or 0 if there are neither. */
double loss_drop_rate(const struct loss *loss, uint64_t samples);

/* Sums the counts; memory is the larger of the two. */
void events_stats_add(struct events_stats *sum, const struct events_stats *more);

void cpu_cost_add(struct cpu_cost *sum, const struct cpu_cost *more);
uint64_t cpu_cost_total_ns(const struct cpu_cost *cost);

/* part / whole, or 0 if the whole is 0. */
static inline double share_of(uint64_t part, uint64_t whole)
{
    return whole ? (double)part / (double)whole : 0;
}

/* Counts come from hosts and files. A sum too large for JSON and SQL sticks at their largest. */
static inline void count_add(uint64_t *sum, uint64_t more)
{
    if (__builtin_add_overflow(*sum, more, sum) || *sum > INT64_MAX)
        *sum = INT64_MAX;
}
