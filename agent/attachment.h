/* Events opened on each CPU for one target: the whole host, a cgroup or a thread. */
#pragma once

#include "agent/kernel_unwinder.h"
#include "agent/multiplexing.h"
#include "agent/passes.h"
#include "agent/prices.h"
#include "agent/ring.h"
#include "common/base/cleanup.h"
#include "common/capture/capture.h"

enum {
    SAMPLES_PER_SLICE = 32, /* On each CPU. */
};

struct cpu_rings {
    int cpu;
    struct ring samples, sideband;
};

enum channel_role {
    CHANNEL_SAMPLES,
    CHANNEL_SIDEBAND,
    CHANNEL_COUNTER,
};

/* One kind of event, over all its targets and CPUs. */
struct channel {
    const char *name;
    enum channel_role role;
    struct perf_event_attr attr;
    /* If set, its program of this number takes the samples, or writes to this BPF_OUTPUT event. */
    struct kernel_unwinder *unwinder;
    unsigned program;
    uint32_t source;      /* In the capture; a counter has none. */
    uint64_t tally;       /* A counter's events, or else records lost, since the owner zeroed it. */
    bool is_member;       /* Of the group that the last channel before it that is none leads. */
    bool is_most_precise; /* Opening it lowers attr.precise_ip to what the kernel takes. */
    bool is_paused;       /* Its events are closed, and new attachments leave it out. */
    bool is_wide;         /* Its events are on the whole host, and not on the scope's cgroups. */
    bool stays_confined;  /* Its set has an event that follows switches, so it is never wide. */
    bool is_stopped;      /* It was throttled, and could not be opened again. */
    bool is_rationed; /* Its samples count as its own cost, and not as what thinning can save. */
    /* Unless 0, it runs for a slice so long, in which each of its events has a period of its own.
     */
    double slice_ns;
    bool is_steered;       /* It has such periods but runs on, so they must follow the load. */
    uint64_t least_period; /* Of those. */
    uint64_t thinning, most_thinning; /* Now, and since the last batch. At least 1. */
    double asked_hz;                  /* The samples that it would give unthinned, lately. */
    uint64_t opened_ns;
    unsigned set;          /* The first of the channels that are paused together with it. */
    struct passes *passes; /* Or NULL. The owner's. */
    struct event_price price;
    /* Since the owner zeroed them, if attr.read_format has the times. */
    struct event_times times;
    uint64_t *running_ns; /* On each CPU; or NULL. The owner's. */
};

struct attachment_target {
    int pid;                   /* A thread, or -1 for all of them. */
    const char *cgroup_folder; /* Narrows "all of them"; or NULL. */
    bool is_wide; /* It takes only the channels that are, and otherwise only those that are not. */
};

struct attachment;

/*
 * Opens the channels, disabled, on each of the struct cpu_rings. They are borrowed until the
 * attachment is freed. A target that has just gone gives an attachment without events.
 */
struct attachment *attachment_open(struct attachment_target target, struct channel *channels,
                                   size_t channel_count, GArray *cpus, struct capture *capture,
                                   GError **error);
/*
 * Closes a channel's events, after a last tally, and returns their hits. Disabling would not do: an
 * open tracepoint still costs its callers half as much.
 */
uint64_t attachment_close(struct attachment *attachment, const struct channel *channel);
/* Then says when they had stopped, from which each gets its period for the next slice. */
void attachment_note_paces(struct attachment *attachment, const struct channel *channel,
                           uint64_t stopped_ns);
/*
 * For one that is enabled. Gives better periods to one CPU's events whose own are far too short, as
 * when a busy thread has moved there.
 */
void attachment_stem_floods(struct attachment *attachment, unsigned cpu_row, GArray *cpus,
                            struct capture *capture);
/* Likewise, for the steered events whose periods no longer suit their paces and frequencies. */
void attachment_steer(struct attachment *attachment, GArray *cpus, struct capture *capture);
/* Opens, disabled, the closed events of the channels that it takes and that are not paused. */
bool attachment_open_resumed(struct attachment *attachment, GArray *cpus, struct capture *capture,
                             GError **error);
void attachment_enable(struct attachment *attachment, bool enabled);
/* For the events of channels that it no longer takes. Disabling is the quicker. */
void attachment_disable_moved(struct attachment *attachment);
void attachment_close_moved(struct attachment *attachment);
/* Gives a channel's events the fixed period that its attributes now have. */
void attachment_set_period(struct attachment *attachment, const struct channel *channel);
/* An ioctl on each of one channel's events. */
void attachment_control(struct attachment *attachment, const struct channel *channel,
                        unsigned long request, const void *argument);
/* Adds to the channels' tallies what has been counted or lost since the last call. */
void attachment_tally(struct attachment *attachment);
/* For one that is about to be freed while the capture goes on. */
void attachment_retire(struct attachment *attachment, struct capture *capture);
/* Accepts NULL. */
void attachment_free(struct attachment *attachment);
DEFINE_AUTO(attachment)
