/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What activity.bpf.c tells the agent: threads' faults and run time, and their system calls. */
#pragma once

#include "common/profile/latency_bucket.h"

enum {
    ACTIVITY_32_BIT_CALL = 1 << 15, /* Set in the number of a call from that other table. */
};

struct activity_settings {
    __u32 agent_pid;    /* Its own calls are left out. */
    __u32 followed_pid; /* Only it and what it starts count; 0 for all. */
    __u32 counts_waits;
};

/* What the agent changes as it runs. */
struct activity_control {
    __u64 start_ns; /* Of the counting; 0 before it. */
    __u32 epoch;
    __u32 pauses;      /* So far. A call that was noted before the last may have returned unseen. */
    __u32 pools_exits; /* Threads that were never told of go into their cgroup's pool. */
};

struct activity_thread {
    __u64 cgroup_id, parent_cgroup_id, time_ns;
    __u32 pid, tid;
    char comm[16];
};

/* Since the thread was last told of. */
struct activity_counts {
    struct activity_thread thread;
    __u64 major_faults, minor_faults, run_ns;
    __u64 has_waits, blocked_ns, queued_ns;
};

/* The agent reads one epoch's entries while the kernel fills the other's. */
struct activity_pool_key {
    __u64 cgroup_id, epoch;
};

/* The sums of a cgroup's threads that exited and were not told of one by one. */
struct activity_pool {
    __u64 major_faults, minor_faults, run_ns;
    __u64 parent_cgroup_id;
};

struct activity_syscall_key {
    __u32 tid;
    __u16 number, epoch;
    __u32 cgroups; /* Changes when the thread moves, as it does when a container starts. */
};

/* Only its own thread writes it. */
struct activity_syscall {
    struct activity_thread thread;
    __u64 calls, errors, total_ns, min_ns, max_ns, squares_high, squares_low;
    __u32 buckets[LATENCY_BUCKETS];
};

/* For each CPU, since the program was loaded. */
struct activity_totals {
    __u64 exit_probes, call_probes, pooled_exits, lost;
};
