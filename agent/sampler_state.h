/* What the files of the sampler share: its channels, its attachments and its accounts. */
#pragma once

#include "agent/anchors.h"
#include "agent/attachment.h"
#include "agent/sampler.h"
#include "agent/stack_walk.h"
#include "common/base/clock.h"

/* The channels that follow those of the sampled events. */
enum {
    MAJOR_FAULTS,
    MINOR_FAULTS,
    SIDEBAND,
    EXTRA_CHANNELS,
};

struct target {
    struct attachment *attachment;
    struct anchor anchor; /* Its folder is NULL unless the target is a cgroup. */
};

struct sampler {
    struct sampler_options options;
    GArray *cpus;            /* struct cpu_rings */
    struct cpu_cost *counts; /* For each of those, since the last batch. */
    GArray *sockets;         /* struct cpu_socket */
    uint64_t turn_ns;        /* Of a multiplexed event. */
    struct channel *channels, *extra;
    GArray *outputs; /* struct channel: where the eBPF unwinder writes, by its programs' numbers. */
    struct attachment *output_attachment;
    GArray *targets; /* struct target */
    struct anchor_watch watch;
    struct cpu_cost *measured; /* `counts` as sampler_measure_work() last saw them. */
    uint64_t *new_switches;    /* For each CPU, since then. They join its side-band count. */
    struct sampler_work work;
    unsigned seen_samples; /* Those of the open batch whose hits are in `work`. */
    bool is_enabled;
    /* Context switches, and those between cgroups. Counted while events are confined; or NULL. */
    struct passes *switches, *crossings;
    uint64_t samples, next_priced; /* So far, and when one is priced again. */
    uint64_t thinning;             /* The most that any event is thinned by. */
    uint64_t measured_ns;
    bool lost_samples;      /* In the last batch, in scope or not. */
    uint64_t outside_scope; /* The capture's count at the last batch. */
};

/* Sets `channels`, `extra` and `outputs`, and tells the capture of them. */
void sampler_make_channels(struct sampler *sampler);
/* For a slice so long, or for running on if that is 0. It applies to events opened later. */
void sampler_set_timing(const struct sampler *sampler, struct channel *channel, double slice_ns);

/* Sets each channel's `passes` and `price`. */
void sampler_open_passes(struct sampler *sampler);
/* Each adds what is new to `counts` and `work`. */
void sampler_measure_passes(struct sampler *sampler);
void sampler_measure_hits(struct sampler *sampler, const struct batch *batch);

/* Adds to the slice's passes, if the channel is in one. The costs are by CPU number. */
void sampler_note_slice_costs(struct sampler *sampler, const struct channel *channel,
                              const struct cost *costs, unsigned cpu_count);
/* Adds those to `counts`, and returns the time of the CPU that has most. */
uint64_t sampler_charge_cpus(struct sampler *sampler, const struct cost *costs, unsigned cpu_count);

/* Sets `switches` and `crossings`. */
void sampler_open_switches(struct sampler *sampler);
/* Turns those on or off. Call it whenever events have been opened or closed. */
void sampler_count_switches(struct sampler *sampler);
/* Adds what is new to `counts` and `work`. */
void sampler_measure_switches(struct sampler *sampler);

/* Gives longer periods to the events of a slice that fill this CPU's ring. */
void sampler_stem_flood(struct sampler *sampler, unsigned cpu_row);

/* Whether any target is a cgroup below the root. */
bool sampler_is_narrowed(const struct sampler *sampler);
/* An empty array for `targets`, which frees what is taken out of it. */
GArray *sampler_targets_new(void);
/* Opens the channels, disabled, once the rings are open. */
bool sampler_attach_targets(struct sampler *sampler, GError **error);

/* The channels before this one keep to the scope. */
static inline struct channel *sampler_scoped_end(const struct sampler *sampler)
{
    return sampler->options.counts_faults ? &sampler->extra[SIDEBAND] : sampler->extra;
}

static inline enum stack_walk walk_of(const struct sampler_options *options,
                                      const struct event_spec *event)
{
    return stack_walk_choose(options->request, event, options->unwinder != NULL);
}

/* An event with a frequency, and any clock, keeps a sample a second. */
static inline uint64_t max_thinning_of(const struct perf_event_attr *asked)
{
    if (asked->freq)
        return asked->sample_freq;
    return MAX((event_is_clock(asked) ? NS_PER_SECOND : INT64_MAX) / asked->sample_period, 1);
}

/* The capture's source of a channel's samples, which the eBPF program may write in its place. */
static inline uint32_t sampler_sample_source(const struct sampler *sampler,
                                             const struct channel *channel)
{
    return channel->unwinder ? ARRAY_AT(struct channel, sampler->outputs, channel->program)->source
                             : channel->source;
}
