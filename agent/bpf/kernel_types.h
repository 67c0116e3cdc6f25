/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The few kernel fields that our programs read. libbpf fits them to the running kernel (CO-RE). */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define RELOCATED __attribute__((preserve_access_index))

#define PF_IO_WORKER 0x00000010
#define PF_KTHREAD 0x00200000

struct mm_struct {
    unsigned long start_code, start_stack;
} RELOCATED;

struct ns_common {
    unsigned int inum;
} RELOCATED;

struct pid_namespace {
    struct ns_common ns;
} RELOCATED;

struct upid {
    int nr;
    struct pid_namespace *ns;
} RELOCATED;

struct pid {
    unsigned int level;
    struct upid numbers[];
} RELOCATED;

struct kernfs_node {
    __u64 id;
} RELOCATED;

struct cgroup {
    struct kernfs_node *kn;
} RELOCATED;

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
} RELOCATED;

enum cgroup_subsys_id {
    perf_event_cgrp_id,
};

struct css_set {
    struct cgroup_subsys_state *subsys[1];
} RELOCATED;

struct sched_entity {
    __u64 sum_exec_runtime;
} RELOCATED;

struct sched_info {
    __u64 run_delay;
} RELOCATED;

struct thread_info {
    __u32 status; /* On x86 alone. */
} RELOCATED;

struct task_struct {
    struct thread_info thread_info;
    char comm[16];
    unsigned long maj_flt, min_flt;
    struct sched_entity se;
    struct sched_info sched_info; /* With CONFIG_SCHED_INFO. */
    struct css_set *cgroups;
    unsigned int flags;
    int pid, tgid, exit_state;
    struct mm_struct *mm;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    __u64 start_time, self_exec_id;
} RELOCATED;

struct bpf_iter_meta {
    struct seq_file *seq;
} RELOCATED;

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
} RELOCATED;
