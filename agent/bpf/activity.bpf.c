/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Faults and run time are the kernel's own counters, read once an interval and as a thread exits,
 * so they cost nothing in between. System calls are summed here, and never leave the kernel one by
 * one.
 */
#include "agent/bpf/activity.h"
#include "agent/bpf/kernel_types.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum {
    MAX_ERRNO = 4095,
    TS_COMPAT = 2,
    BRIEF_LIFE_NS = 1000000000,
    EXIT_DEAD = 0x10,
    EXIT_ZOMBIE = 0x20,
};

struct task_state {
    __u64 major_faults, minor_faults, run_ns, blocked_ns, queued_ns; /* As last told. */
    __u64 call_start_ns;
    __u32 call_number, call_pauses;
    __u8 has_exited;
    __u8 has_run; /* Since the counting began. */
};

const volatile struct activity_settings settings;
struct activity_control control SEC(".data.control");

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct task_state);
} tasks SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 20);
} exits SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1 << 12);
    __type(key, struct activity_pool_key);
    __type(value, struct activity_pool);
} pools SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1 << 14);
    __type(key, struct activity_syscall_key);
    __type(value, struct activity_syscall);
} syscalls SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct activity_totals);
} totals SEC(".maps");

static struct activity_syscall no_calls; /* Too large for the stack. */

static __always_inline void count(const struct activity_totals more)
{
    struct activity_totals *sum = bpf_map_lookup_elem(&totals, &(__u32){ 0 });
    if (sum) {
        sum->exit_probes += more.exit_probes;
        sum->call_probes += more.call_probes;
        sum->pooled_exits += more.pooled_exits;
        sum->lost += more.lost;
    }
}

static __always_inline struct task_state *make_state(struct task_struct *task)
{
    return bpf_task_storage_get(&tasks, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

/* Before the counting begins, the agent times the probes on its own calls. */
static __always_inline int is_calibrating(const struct task_struct *task)
{
    return !control.start_ns && (__u32)task->tgid == settings.agent_pid;
}

/* NULL for a thread that does not count. */
static __always_inline struct task_state *state_of(struct task_struct *task)
{
    if (!settings.followed_pid || (__u32)task->tgid == settings.followed_pid)
        return make_state(task);
    if ((__u32)task->tgid == settings.agent_pid)
        return NULL;
    return bpf_task_storage_get(&tasks, task, NULL, 0); /* A descendant has it from birth. */
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *arguments)
{
    /* NOLINTBEGIN(performance-no-int-to-ptr): the kernel passes every argument as an integer. */
    if (state_of((struct task_struct *)arguments[0]))
        count((struct activity_totals){ .exit_probes = 1,
                                        .lost = !make_state((struct task_struct *)arguments[1]) });
    /* NOLINTEND(performance-no-int-to-ptr) */
    return 0;
}

/* The cgroup is that of the perf_event controller, as in a sample. */
static __always_inline struct cgroup_subsys_state *cgroup_of(struct task_struct *task)
{
    struct cgroup_subsys_state *state = NULL;
    const struct css_set *set = BPF_CORE_READ(task, cgroups);
    const __u64 controller = bpf_core_enum_value(enum cgroup_subsys_id, perf_event_cgrp_id);
    bpf_probe_read_kernel(&state, sizeof(state),
                          (const char *)&set->subsys[0] + controller * sizeof(state));
    return state;
}

static __always_inline __u64 id_of(struct cgroup_subsys_state *state)
{
    return BPF_CORE_READ(state, cgroup, kn, id);
}

static __always_inline void describe(struct activity_thread *thread, struct task_struct *task)
{
    struct cgroup_subsys_state *cgroup = cgroup_of(task);
    thread->cgroup_id = id_of(cgroup);
    thread->parent_cgroup_id = id_of(BPF_CORE_READ(cgroup, parent));
    thread->time_ns = bpf_ktime_get_ns();
    thread->pid = task->tgid;
    thread->tid = task->pid;
    bpf_probe_read_kernel(thread->comm, sizeof(thread->comm), task->comm);
}

/* A thread was blocked whenever it was neither running nor in a queue for a CPU. */
static __always_inline void read_waits(struct activity_counts *counts, struct task_struct *task,
                                       const struct task_state *told)
{
    const __u64 queued_ns =
        bpf_core_field_exists(task->sched_info.run_delay) ? task->sched_info.run_delay : 0;
    const __s64 blocked_ns = (__s64)(bpf_ktime_get_ns() - task->start_time -
                                     task->se.sum_exec_runtime - queued_ns - told->blocked_ns);
    counts->has_waits = 1;
    counts->blocked_ns = blocked_ns > 0 ? blocked_ns : 0; /* Those two lag behind the clock. */
    counts->queued_ns = queued_ns - told->queued_ns;
}

/* Whether anything has changed. */
static __always_inline int read_counts(struct activity_counts *counts, struct task_struct *task,
                                       const struct task_state *told)
{
    counts->major_faults = task->maj_flt - told->major_faults;
    counts->minor_faults = task->min_flt - told->minor_faults;
    counts->run_ns = task->se.sum_exec_runtime - told->run_ns;
    if (settings.counts_waits && !task->exit_state)
        read_waits(counts, task, told);
    return counts->run_ns || counts->minor_faults || counts->major_faults ||
           (told->has_run && counts->blocked_ns);
}

static __always_inline void mark_told(struct task_state *told, const struct activity_counts *counts)
{
    told->major_faults += counts->major_faults;
    told->minor_faults += counts->minor_faults;
    told->run_ns += counts->run_ns;
    told->blocked_ns += counts->blocked_ns;
    told->queued_ns += counts->queued_ns;
    told->has_run = control.start_ns != 0;
}

static __always_inline struct activity_pool *find_pool(__u64 cgroup_id)
{
    return bpf_map_lookup_elem(&pools, &(struct activity_pool_key){ cgroup_id, control.epoch });
}

static __always_inline struct activity_pool *make_pool(const struct activity_thread *thread)
{
    bpf_map_update_elem(&pools, &(struct activity_pool_key){ thread->cgroup_id, control.epoch },
                        &(struct activity_pool){ .parent_cgroup_id = thread->parent_cgroup_id },
                        BPF_NOEXIST);
    return find_pool(thread->cgroup_id);
}

static __always_inline void add_to_pool(struct activity_pool *pool,
                                        const struct activity_counts *counts)
{
    __sync_fetch_and_add(&pool->major_faults, counts->major_faults);
    __sync_fetch_and_add(&pool->minor_faults, counts->minor_faults);
    __sync_fetch_and_add(&pool->run_ns, counts->run_ns);
}

static __always_inline void send_counts(struct task_struct *task, struct task_state *told)
{
    struct activity_counts counts = { 0 };
    if (!read_counts(&counts, task, told))
        return;
    const int is_pooled = control.pools_exits && told->run_ns == 0;
    mark_told(told, &counts);
    struct activity_pool *pool = is_pooled ? find_pool(id_of(cgroup_of(task))) : NULL;
    if (pool) {
        add_to_pool(pool, &counts);
        count((struct activity_totals){ .pooled_exits = 1 });
        return;
    }
    /* A pool's first thread is sent, so that the agent learns of its cgroup before that is gone. */
    describe(&counts.thread, task);
    const long failed = bpf_ringbuf_output(&exits, &counts, sizeof(counts), BPF_RB_NO_WAKEUP);
    if (failed || is_pooled)
        pool = make_pool(&counts.thread);
    if (failed && pool)
        add_to_pool(pool, &counts);
    count((struct activity_totals){ .exit_probes = 1, .lost = failed && !pool });
}

SEC("iter/task")
int list_threads(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct task_state *told = task && task->exit_state != EXIT_DEAD ? state_of(task) : NULL;
    struct activity_counts counts = { 0 };
    /* Any other thread that has exited may be in on_exit() or on_free() just now. */
    if (!told || (told->has_exited && task->exit_state != EXIT_ZOMBIE))
        return 0;
    if (!read_counts(&counts, task, told)) {
        told->blocked_ns += counts.blocked_ns; /* A wait from before the counting began. */
        return 0;
    }
    describe(&counts.thread, task);
    /* If the buffer is full, the kernel calls again for the same thread. */
    if (bpf_seq_write(context->meta->seq, &counts, sizeof(counts)) == 0)
        mark_told(told, &counts);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *arguments __attribute__((unused)))
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct task_state *told = state_of(task);
    if (told) {
        told->has_exited = 1;
        send_counts(task, told);
    }
    return 0;
}

/*
 * At its exit a thread's last turn on a CPU is not yet counted. For a brief one that is most. In a
 * storm of exits this program runs alone.
 */
SEC("tp_btf/sched_process_free")
int on_free(__u64 *arguments)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    struct task_struct *task = (struct task_struct *)arguments[0];
    struct task_state *told = bpf_task_storage_get(&tasks, task, NULL, 0);
    if (!told && !settings.followed_pid && control.start_ns &&
        task->start_time >= control.start_ns) {
        if (control.pools_exits && bpf_ktime_get_ns() - task->start_time < BRIEF_LIFE_NS) {
            send_counts(task, &(struct task_state){ 0 });
            return 0;
        }
        /* Dearer, but sure: before Linux 6.2 a lookup also fails if it interrupts another. */
        told = make_state(task);
    }
    if (told)
        send_counts(task, told);
    return 0;
}

SEC("tp_btf/sys_enter")
int on_call(__u64 *arguments)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct task_state *state = is_calibrating(task) ? make_state(task) : state_of(task);
    if (!state)
        return 0;
    state->call_number =
        arguments[1] < ACTIVITY_32_BIT_CALL ? (__u32)arguments[1] : ACTIVITY_32_BIT_CALL - 1;
    if (bpf_core_field_exists(task->thread_info.status) && (task->thread_info.status & TS_COMPAT))
        state->call_number |= ACTIVITY_32_BIT_CALL;
    state->call_pauses = control.pauses;
    state->call_start_ns = bpf_ktime_get_ns();
    return 0;
}

static __always_inline struct activity_syscall *find_sums(struct task_struct *task, __u32 number)
{
    const struct activity_syscall_key key = { task->pid, number, control.epoch,
                                              (__u32)((__u64)task->cgroups >> 6) };
    struct activity_syscall *sums = bpf_map_lookup_elem(&syscalls, &key);
    if (sums)
        return sums;
    bpf_map_update_elem(&syscalls, &key, &no_calls, BPF_NOEXIST);
    sums = bpf_map_lookup_elem(&syscalls, &key);
    if (sums) {
        describe(&sums->thread, task);
        sums->min_ns = ~0ULL;
    }
    return sums;
}

static __always_inline void add_square(struct activity_syscall *sums, __u64 time_ns)
{
    const __u64 high = time_ns >> 32, low = time_ns & 0xffffffff, middle = 2 * high * low;
    const __u64 square_low = low * low + (middle << 32);
    sums->squares_low += square_low;
    sums->squares_high +=
        high * high + (middle >> 32) + (square_low < low * low) + (sums->squares_low < square_low);
}

SEC("tp_btf/sys_exit")
int on_return(__u64 *arguments)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct task_state *state = bpf_task_storage_get(&tasks, task, NULL, 0);
    if (!state || state->call_start_ns == 0 || state->call_pauses != control.pauses ||
        ((__u32)task->tgid == settings.agent_pid && !is_calibrating(task)))
        return 0;
    const __u64 time_ns = bpf_ktime_get_ns() - state->call_start_ns;
    state->call_start_ns = 0;
    struct activity_syscall *sums = find_sums(task, state->call_number);
    count((struct activity_totals){ .call_probes = 2, .lost = !sums });
    if (!sums)
        return 0;
    sums->calls++;
    sums->errors += arguments[1] >= (__u64)-MAX_ERRNO;
    sums->total_ns += time_ns;
    sums->min_ns = time_ns < sums->min_ns ? time_ns : sums->min_ns;
    sums->max_ns = time_ns > sums->max_ns ? time_ns : sums->max_ns;
    add_square(sums, time_ns);
    __u64 bucket = latency_bucket(time_ns);
    __asm__("" : "+r"(bucket));
    sums->buckets[bucket & (LATENCY_BUCKETS - 1)]++;
    return 0;
}
