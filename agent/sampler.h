/* The perf events of one capture and their rings, as a source of records. Not thread-safe. */
#pragma once

#include "agent/calibration.h"
#include "agent/kernel.h"
#include "agent/kernel_unwinder.h"
#include "agent/options.h"
#include "agent/slices.h"
#include "common/capture/capture.h"

#include <poll.h>

struct sampler;

/* Everything here is borrowed, and outlives the sampler. */
struct sampler_options {
    const struct capture_request *request;
    GArray *events; /* struct event_spec */
    struct kernel_features features;
    int pid;             /* The process to follow with its threads and children; 0 for the host. */
    bool starts_at_exec; /* It has yet to exec, and what it does before is of no interest. */
    const char *cgroup_mount_point; /* Needed if the request names cgroups. */
    bool counts_faults;             /* Each fault then costs a little more. */
    bool counts_passes;             /* And the like, for their cost, which then grows a little. */
    const struct unit_costs *costs;
    struct capture *capture;
    struct kernel_unwinder *unwinder; /* Or NULL. */
};

struct sampler *sampler_open(const struct sampler_options *options, GError **error);
/* Accepts NULL. */
void sampler_free(struct sampler *sampler);
DEFINE_AUTO(sampler)

void sampler_enable(struct sampler *sampler, bool enabled);

/* Each appends struct pollfd. Sample rings wake when they fill, side-band rings at each record. */
void sampler_add_sample_fds(const struct sampler *sampler, GArray *fds);
void sampler_add_sideband_fds(const struct sampler *sampler, GArray *fds);
/* Likewise. These wake, once, after many switches or mappings, whose cost shows in no ring. */
void sampler_add_alarm_fds(const struct sampler *sampler, GArray *fds);
/* Whether side-band records wait to be read. */
bool sampler_has_sideband(const struct sampler *sampler);

/* Pushes the side-band records into the capture, and marks the samples that the rings hold now. */
void sampler_begin_drain(struct sampler *sampler);
/* Pushes a few of the marked samples of each CPU. False once there are no more. */
bool sampler_drain_some(struct sampler *sampler);

/* Readable when it is time for sampler_follow_cgroups(); or -1. */
int sampler_cgroup_fd(const struct sampler *sampler);
/* Moves the events after cgroups that were made or removed. After an error they stay as they were.
 */
bool sampler_follow_cgroups(struct sampler *sampler, GError **error);
/*
 * Moves events from cgroups to the whole host, or back. The scope stays, as the capture filters
 * samples too. Those that follow switches are not moved, as the host's would drown the scope's.
 * After an error all stay as they were.
 */
bool sampler_set_wide(struct sampler *sampler, bool is_wide, GError **error);

/* Gives a batch the sockets, and the losses, faults, multiplexing and costs since the last call. */
void sampler_account(struct sampler *sampler, struct batch *batch);

/* Whether a CPU has come or gone since the host's events were opened. */
bool sampler_has_stale_cpus(const struct sampler *sampler);
/* Opens them anew, disabled, with other descriptors. Drain and account first. */
bool sampler_reopen(struct sampler *sampler, GError **error);

/*
 * From now on takes one in `factor` of the samples that were asked for, with periods to match, but
 * more of a rare event's. Call it after each measurement, in case that is no longer rare.
 */
void sampler_thin(struct sampler *sampler, uint64_t factor);
/* The factor beyond which no event gives fewer samples. */
uint64_t sampler_max_thinning(const struct sampler *sampler);

/*
 * The number of the first event of those that are paused together with this one: a group, or all
 * system calls, as any one of them slows the rest.
 */
unsigned sampler_set_of(const struct sampler *sampler, unsigned event);

#define SAMPLER_SIDEBAND UINT_MAX
/* Turns off a set of events, or SAMPLER_SIDEBAND. */
void sampler_pause(struct sampler *sampler, unsigned set);
/* For a slice so long, or for good if that is 0. After an error it stays paused. */
bool sampler_resume(struct sampler *sampler, unsigned set, double slice_ns, GError **error);
/* Under a budget, keeps software events near the frequency asked for. Call it often. */
void sampler_steer(struct sampler *sampler);

/* Says whether a set is being paused for part of the time. It then pays for its own samples. */
void sampler_set_rationed(struct sampler *sampler, unsigned set, bool is_rationed);

/* Opens anew the tracepoints that were throttled in this batch: some kernels never restart one. */
void sampler_revive(struct sampler *sampler, const struct batch *batch);

/* What an event costs that thinning does not save: hits, passes, and its samples if rationed. */
struct event_work {
    uint64_t kernel_ns, samples;
};

/* What has been read from the rings since the sampler opened. The arrays are borrowed. */
struct sampler_work {
    uint64_t samples, sideband_records, switches;
    /* Estimates, each summed over the reads for the CPU that had most in that read. */
    uint64_t sampling_ns, sideband_ns, switch_ns;
    uint64_t scope_ns; /* Of context switches, for the events that sampler_set_wide() moves. */
    struct event_work *events; /* None of it is in the figures above. */
    uint64_t sample_ns;        /* The cost of one, at the latest mix of events and depths. */
    GArray *slice_passes;      /* struct pass_cost, of the open batch. */
};

struct sampler_work sampler_measure_work(struct sampler *sampler);

/* What a unit of the event's period costs, beyond a sample and a counted pass; 0 if it is no hit.
 */
uint64_t sampler_hit_ns(const struct sampler *sampler, unsigned event);
