/* Each thread's faults, run time and system calls, from the kernel into batches. Not thread-safe.
 */
#pragma once

#include "agent/calibration.h"
#include "common/capture/capture.h"

struct activity;

struct activity_options {
    struct capture *capture; /* Borrowed. */
    bool syscalls;
    bool counts_waits; /* For activity_blocked_threads(). */
    int pid; /* Only this process and those that it starts; 0 for all in the capture's scope. */
};

/* Needs eBPF. Nothing counts until activity_start(). */
struct activity *activity_open(const struct activity_options *options, GError **error);
/* Accepts NULL. */
void activity_free(struct activity *activity);
DEFINE_AUTO(activity)

void activity_start(struct activity *activity);

enum activity_probes {
    ACTIVITY_EXITS,
    ACTIVITY_SYSCALLS,
};

/*
 * Takes programs out of the kernel's way. Meanwhile no system call is counted, or threads that come
 * and go within a batch are summed by cgroup.
 */
void activity_pause(struct activity *activity, enum activity_probes probes);
/* After an error they stay paused. */
bool activity_resume(struct activity *activity, enum activity_probes probes, GError **error);

/* Running totals. The times are estimates, summed over the calls for the CPU that had most. */
struct activity_work {
    uint64_t exits, exit_ns, syscall_ns;
};

struct activity_work activity_measure_work(struct activity *activity,
                                           const struct unit_costs *costs);

/*
 * For a fork storm, while no records tell of new threads: those that come and go unseen share one
 * row in their container, which costs no time in /proc and no memory.
 */
void activity_pool_strangers(struct activity *activity, bool pools);

/* Adds the threads that exited by this time to the open batch. Call after each flush. */
void activity_read_exits(struct activity *activity, uint64_t flushed_ns);

/*
 * Adds the living threads and the system calls, since the last call, to the open batch. Threads
 * that began after the flush may wait for the next; give UINT64_MAX if there is none.
 */
void activity_read_interval(struct activity *activity, uint64_t flushed_ns);

/* A struct blocked_thread by tid, for the open batch's. Borrowed; entries may be removed. */
GHashTable *activity_blocked_threads(const struct activity *activity);

/* Gives a batch that has its cpu_costs the probes' cost, and the sums of its threads. */
void activity_account(struct activity *activity, const struct unit_costs *costs,
                      struct batch *batch);
