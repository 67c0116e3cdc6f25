#include "agent/activity.h"

#include "agent/bpf/activity.h"
#include "agent/bpf_object.h"
#include "agent/missed_waits.h"
#include "common/base/clock.h"
#include "common/base/id_map.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/membarrier.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

extern const char activity_program[];
extern const size_t activity_program_size;

#define FIRST_PID_NAMESPACE 0xeffffffcU /* The inode that the kernel gives it. */

enum {
    /* In a fork storm, threads past so many in a batch share one row in their container. */
    MAX_THREAD_ROWS = 8192,
};

/* In the order in which they are attached. */
enum program {
    LIST_THREADS,
    ON_FORK,
    ON_FREE,
    ON_EXIT,
    ON_RETURN,
    ON_CALL,
    PROGRAMS,
};

static const char *const program_names[PROGRAMS] = {
    "list_threads", "on_fork", "on_free", "on_exit", "on_return", "on_call",
};

struct early_syscall {
    unsigned number;
    struct activity_syscall sums;
};

struct activity {
    struct activity_options options;
    struct bpf_object *object;
    struct bpf_link *links[PROGRAMS];
    struct ring_buffer *exits;
    /* What is ahead of the records waits for them, or it would go by its name before an exec. */
    GArray *early_counts;   /* struct activity_counts */
    GArray *early_syscalls; /* struct early_syscall */
    uint64_t flushed_ns;
    /* Rows of the open batch, by thread_id(). The capture soon forgets a thread that has exited. */
    GHashTable *rows;
    GHashTable *blocked; /* struct blocked_thread, by tid. */
    bool pools_strangers, has_pooled_exits;
    struct activity_control control;
    /* struct activity_totals for each possible CPU: at the last batch, and for `work`. */
    GArray *totals, *measured;
    struct activity_work work;
};

static int map_fd(const struct activity *activity, const char *name)
{
    return bpf_object__find_map_fd_by_name(activity->object, name);
}

static uint64_t thread_id(const struct activity_thread *thread)
{
    return id_pair(thread->tid, (uint32_t)thread->cgroup_id);
}

static uint32_t thread_row(struct activity *activity, const struct activity_thread *thread)
{
    char comm[sizeof(thread->comm) + 1] = "";
    memcpy(comm, thread->comm, sizeof(thread->comm));
    const struct thread_sighting sighting = { thread->pid, thread->tid, thread->cgroup_id,
                                              thread->time_ns, comm };
    return capture_thread_row(activity->options.capture, &sighting);
}

static bool is_full(const struct activity *activity)
{
    return capture_open_batch(activity->options.capture)->threads->len >= MAX_THREAD_ROWS;
}

/* A cgroup that was gone before it was seen counts under its parent. */
static uint32_t shared_row(struct activity *activity, const struct activity_thread *thread)
{
    const bool is_known = capture_knows_cgroup(activity->options.capture, thread->cgroup_id);
    const struct activity_thread others = {
        .cgroup_id = is_known ? thread->cgroup_id : thread->parent_cgroup_id,
        .time_ns = thread->time_ns,
        .pid = PID_UNKNOWN,
        .tid = PID_UNKNOWN,
        .comm = COMM_OTHERS,
    };
    uint32_t row = id_map_get(activity->rows, thread_id(&others));
    if (row == ID_NONE && (row = thread_row(activity, &others)) != ID_NONE)
        id_map_set(activity->rows, thread_id(&others), row);
    return row;
}

/* Its own row, or the one that it shares with the others of its cgroup. */
static uint32_t choose_row(struct activity *activity, const struct activity_thread *thread,
                           bool has_exited)
{
    bool is_stranger = has_exited && activity->pools_strangers &&
                       !capture_knows_thread(activity->options.capture, thread->pid, thread->tid);
    if (is_stranger || is_full(activity))
        return shared_row(activity, thread);
    const uint32_t row = thread_row(activity, thread);
    if (row != ID_NONE)
        id_map_set(activity->rows, thread_id(thread), row);
    return row;
}

static void add_to_row(struct activity *activity, uint32_t row, struct activity_pool more)
{
    if (row == ID_NONE)
        return;
    struct batch_thread *thread =
        ARRAY_AT(struct batch_thread, capture_open_batch(activity->options.capture)->threads, row);
    thread->major_faults += more.major_faults;
    thread->minor_faults += more.minor_faults;
    thread->run_ns += more.run_ns;
}

static void add_blocked(struct activity *activity, uint32_t row,
                        const struct activity_counts *counts)
{
    void *tid = GUINT_TO_POINTER(counts->thread.tid);
    struct blocked_thread *thread = g_hash_table_lookup(activity->blocked, tid);
    if (!thread)
        g_hash_table_insert(activity->blocked, tid, thread = g_new0(struct blocked_thread, 1));
    thread->row = row;
    thread->blocked_ns += counts->blocked_ns;
    thread->queued_ns += counts->queued_ns;
    thread->run_ns += counts->run_ns;
}

static void add_counts(struct activity *activity, const struct activity_counts *counts,
                       bool has_exited)
{
    const uint32_t row = choose_row(activity, &counts->thread, has_exited);
    add_to_row(activity, row,
               (struct activity_pool){ .major_faults = counts->major_faults,
                                       .minor_faults = counts->minor_faults,
                                       .run_ns = counts->run_ns });
    const struct batch *batch = capture_open_batch(activity->options.capture);
    if (counts->has_waits && row != ID_NONE && batch_thread_at(batch, row)->tid != PID_UNKNOWN)
        add_blocked(activity, row, counts);
}

GHashTable *activity_blocked_threads(const struct activity *activity)
{
    return activity->blocked;
}

static bool has_other_name(struct activity *activity, const struct activity_thread *thread)
{
    uint32_t row = is_full(activity) ? ID_NONE : thread_row(activity, thread);
    const struct batch *batch = capture_open_batch(activity->options.capture);
    return row != ID_NONE && strncmp(batch_thread_at(batch, row)->comm, thread->comm,
                                     strnlen(thread->comm, sizeof(thread->comm))) != 0;
}

static void list_threads(struct activity *activity, bool is_baseline)
{
    int fd = bpf_iter_create(bpf_link__fd(activity->links[LIST_THREADS]));
    FILE *list = fd >= 0 ? fdopen(fd, "r") : NULL;
    for (struct activity_counts counts; list && fread(&counts, sizeof(counts), 1, list) == 1;) {
        if (is_baseline)
            continue;
        if (counts.thread.time_ns > activity->flushed_ns &&
            has_other_name(activity, &counts.thread))
            g_array_append_val(activity->early_counts, counts);
        else
            add_counts(activity, &counts, false);
    }
    if (list)
        fclose(list);
}

static int keep_exit(void *context, void *record, G_GNUC_UNUSED size_t size_bytes)
{
    struct activity *activity = context;
    g_array_append_vals(activity->early_counts, record, 1);
    activity->work.exits++;
    return 0;
}

void activity_read_exits(struct activity *activity, uint64_t flushed_ns)
{
    ring_buffer__consume(activity->exits);
    unsigned kept = 0;
    ARRAY_FOREACH (const struct activity_counts, counts, activity->early_counts) {
        if (counts->thread.time_ns <= flushed_ns)
            add_counts(activity, counts, true);
        else
            *ARRAY_AT(struct activity_counts, activity->early_counts, kept++) = *counts;
    }
    g_array_set_size(activity->early_counts, kept);
}

static const char *syscall_name(struct batch *batch, unsigned number)
{
    static const struct {
        unsigned number;
        const char *name;
    } known[] = {
#include "agent/syscall_rows.inc"
    };
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++) {
        if (known[i].number == number)
            return known[i].name;
    }
    g_autofree char *name = g_strdup_printf(
        "syscall%s_%u", number & ACTIVITY_32_BIT_CALL ? "32" : "", number % ACTIVITY_32_BIT_CALL);
    return batch_intern(batch, name);
}

static void add_syscall(struct activity *activity, unsigned number,
                        const struct activity_syscall *sums)
{
    uint32_t thread = id_map_get(activity->rows, thread_id(&sums->thread));
    if (thread == ID_NONE)
        thread = choose_row(activity, &sums->thread, true);
    if (thread == ID_NONE || sums->calls == 0)
        return;
    struct batch *batch = capture_open_batch(activity->options.capture);
    for (uint32_t bucket = 0; bucket < LATENCY_BUCKETS; bucket++) {
        const struct syscall_bucket row = { batch->syscalls->len, bucket, sums->buckets[bucket] };
        if (row.calls > 0)
            g_array_append_val(batch->syscall_buckets, row);
    }
    const struct batch_syscall row = { thread,           syscall_name(batch, number),
                                       sums->calls,      sums->errors,
                                       sums->total_ns,   sums->min_ns,
                                       sums->max_ns,     sums->squares_high,
                                       sums->squares_low };
    g_array_append_val(batch->syscalls, row);
}

static void write_control(struct activity *activity)
{
    bpf_map_update_elem(map_fd(activity, ".data.control"), &(uint32_t){ 0 }, &activity->control,
                        BPF_ANY);
}

static void read_totals(const struct activity *activity, GArray *totals)
{
    bpf_map_lookup_elem(map_fd(activity, "totals"), &(uint32_t){ 0 }, totals->data);
}

static void await_grace_period(void)
{
    syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0);
}

/* Returns the epoch that no program is writing to any more. */
static uint32_t turn_epoch(struct activity *activity)
{
    const uint32_t old = activity->control.epoch;
    activity->control.epoch = !old;
    write_control(activity);
    await_grace_period();
    return old;
}

static bool has_pools(const struct activity *activity)
{
    struct activity_pool_key key;
    return bpf_map_get_next_key(map_fd(activity, "pools"), NULL, &key) == 0;
}

static void read_pools(struct activity *activity, uint32_t epoch, bool is_baseline)
{
    const int fd = map_fd(activity, "pools");
    g_autoptr(GArray) keys = ARRAY_NEW(struct activity_pool_key);
    struct activity_pool_key key;
    for (const void *before = NULL; bpf_map_get_next_key(fd, before, &key) == 0; before = &key) {
        if (key.epoch == epoch)
            g_array_append_val(keys, key);
    }
    const uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    ARRAY_FOREACH (const struct activity_pool_key, taken, keys) {
        struct activity_pool pool;
        if (bpf_map_lookup_and_delete_elem(fd, taken, &pool) != 0 || is_baseline ||
            pool.run_ns == 0)
            continue;
        const struct activity_thread any = { .cgroup_id = taken->cgroup_id,
                                             .parent_cgroup_id = pool.parent_cgroup_id,
                                             .time_ns = now_ns };
        add_to_row(activity, shared_row(activity, &any), pool);
    }
}

static void read_syscalls(struct activity *activity, uint32_t epoch, bool is_baseline)
{
    const int fd = map_fd(activity, "syscalls");
    g_autoptr(GArray) keys = ARRAY_NEW(struct activity_syscall_key);
    struct activity_syscall_key key;
    for (const void *before = NULL; bpf_map_get_next_key(fd, before, &key) == 0; before = &key) {
        if (key.epoch == epoch)
            g_array_append_val(keys, key);
    }
    ARRAY_FOREACH (const struct activity_syscall_key, taken, keys) {
        struct early_syscall call = { .number = taken->number };
        if (bpf_map_lookup_and_delete_elem(fd, taken, &call.sums) != 0 || is_baseline)
            continue;
        if (call.sums.thread.time_ns > activity->flushed_ns)
            g_array_append_val(activity->early_syscalls, call);
        else
            add_syscall(activity, call.number, &call.sums);
    }
}

static void read_sums(struct activity *activity, bool is_baseline)
{
    if (!activity->options.syscalls && !has_pools(activity))
        return;
    const uint32_t epoch = turn_epoch(activity);
    read_pools(activity, epoch, is_baseline);
    read_syscalls(activity, epoch, is_baseline);
}

void activity_read_interval(struct activity *activity, uint64_t flushed_ns)
{
    /* A thread is freed some time after the RCU grace period that follows its exit. */
    for (int i = 0; i < 2 && flushed_ns == UINT64_MAX && activity->has_pooled_exits; i++)
        await_grace_period();
    activity->flushed_ns = flushed_ns;
    activity_read_exits(activity, flushed_ns);
    list_threads(activity, false);
    ARRAY_FOREACH (const struct early_syscall, call, activity->early_syscalls)
        add_syscall(activity, call->number, &call->sums);
    g_array_set_size(activity->early_syscalls, 0);
    read_sums(activity, false);
    g_hash_table_remove_all(activity->rows);
}

void activity_start(struct activity *activity)
{
    const uint64_t start_ns = clock_now_ns(CLOCK_MONOTONIC);
    list_threads(activity, true);
    activity->control.start_ns = start_ns;
    write_control(activity);
    read_sums(activity, true);
    ring_buffer__consume(activity->exits);
    g_array_set_size(activity->early_counts, 0);
    read_totals(activity, activity->totals);
}

void activity_pool_strangers(struct activity *activity, bool pools)
{
    activity->pools_strangers = pools;
}

static uint64_t exits_cost_ns(const struct activity_totals *then, const struct activity_totals *now,
                              const struct unit_costs *costs)
{
    return (now->exit_probes - then->exit_probes) * costs->probe_ns +
           (now->pooled_exits - then->pooled_exits) * costs->hit_ns;
}

struct activity_work activity_measure_work(struct activity *activity,
                                           const struct unit_costs *costs)
{
    g_autoptr(GArray) before = g_array_copy(activity->measured);
    read_totals(activity, activity->measured);
    uint64_t most_exit_ns = 0, most_calls = 0;
    for (unsigned cpu = 0; cpu < before->len; cpu++) {
        const struct activity_totals *then = ARRAY_AT(struct activity_totals, before, cpu);
        const struct activity_totals *now =
            ARRAY_AT(struct activity_totals, activity->measured, cpu);
        most_exit_ns = MAX(most_exit_ns, exits_cost_ns(then, now, costs));
        most_calls = MAX(most_calls, now->call_probes - then->call_probes);
    }
    activity->work.exit_ns += most_exit_ns;
    activity->work.syscall_ns += most_calls * costs->probe_ns;
    return activity->work;
}

static void account_probes(struct activity *activity, const struct unit_costs *costs,
                           struct batch *batch)
{
    g_autoptr(GArray) before = g_array_copy(activity->totals);
    read_totals(activity, activity->totals);
    ARRAY_FOREACH (struct cpu_cost, cost, batch->cpu_costs) {
        if (cost->cpu >= before->len)
            continue;
        const struct activity_totals *then = ARRAY_AT(struct activity_totals, before, cost->cpu);
        const struct activity_totals *now =
            ARRAY_AT(struct activity_totals, activity->totals, cost->cpu);
        const uint64_t calls = now->call_probes - then->call_probes;
        cost->probes.count +=
            calls + now->exit_probes - then->exit_probes + now->pooled_exits - then->pooled_exits;
        cost->probes.time_ns += calls * costs->probe_ns + exits_cost_ns(then, now, costs);
        batch->stats.lost_activity += now->lost - then->lost;
    }
}

void activity_account(struct activity *activity, const struct unit_costs *costs,
                      struct batch *batch)
{
    account_probes(activity, costs, batch);
    g_hash_table_remove_all(activity->blocked);
    batch->stats.major_faults = batch->stats.minor_faults = 0;
    ARRAY_FOREACH (const struct batch_thread, thread, batch->threads) {
        batch->stats.major_faults += thread->major_faults;
        batch->stats.minor_faults += thread->minor_faults;
    }
}

static struct bpf_program *find_program(const struct activity *activity, enum program program)
{
    return bpf_object__find_program_by_name(activity->object, program_names[program]);
}

static bool attach(struct activity *activity, enum program program, GError **error)
{
    activity->links[program] = bpf_program__attach(find_program(activity, program));
    return activity->links[program] ||
           fail(error, ERROR_SYSTEM,
                "the kernel cannot attach the eBPF program %s (%s); it needs "
                "CONFIG_FTRACE_SYSCALLS and BTF",
                program_names[program], g_strerror(errno));
}

static void detach(struct activity *activity, enum program program)
{
    bpf_link__destroy(g_steal_pointer(&activity->links[program]));
}

static void pool_exits(struct activity *activity, bool pools)
{
    activity->has_pooled_exits |= pools;
    activity->control.pools_exits = pools;
    write_control(activity);
}

void activity_pause(struct activity *activity, enum activity_probes probes)
{
    if (probes == ACTIVITY_EXITS) {
        detach(activity, ON_EXIT);
        pool_exits(activity, true);
    } else {
        detach(activity, ON_CALL);
        detach(activity, ON_RETURN);
    }
}

bool activity_resume(struct activity *activity, enum activity_probes probes, GError **error)
{
    if (probes == ACTIVITY_EXITS) {
        const bool is_attached = attach(activity, ON_EXIT, error);
        pool_exits(activity, !is_attached);
        return is_attached;
    }
    activity->control.pauses++;
    write_control(activity);
    if (attach(activity, ON_RETURN, error) && attach(activity, ON_CALL, error))
        return true;
    activity_pause(activity, probes);
    return false;
}

static bool is_wanted(const struct activity_options *options, enum program program)
{
    return program == ON_FORK ? options->pid != 0 : program < ON_RETURN || options->syscalls;
}

static bool load_and_attach(struct activity *activity, GError **error)
{
    for (enum program program = 0; program < PROGRAMS; program++)
        bpf_program__set_autoload(find_program(activity, program),
                                  is_wanted(&activity->options, program));
    if (!bpf_object_load(activity->object, error))
        return false;
    for (enum program program = 0; program < PROGRAMS; program++) {
        if (is_wanted(&activity->options, program) && !attach(activity, program, error))
            return false;
    }
    activity->exits = ring_buffer__new(map_fd(activity, "exits"), keep_exit, activity, NULL);
    return activity->exits ||
           fail(error, ERROR_SYSTEM, "cannot map an eBPF ring: %s; free some memory",
                g_strerror(errno));
}

struct activity *activity_open(const struct activity_options *options, GError **error)
{
    /* The kernel's pids would name other threads than the records' do. */
    struct stat namespace;
    if (stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino != FIRST_PID_NAMESPACE) {
        error_set(error, ERROR_PERMISSION,
                  "this is not the host's pid namespace; run on the host, or in a container with "
                  "--pid=host");
        return NULL;
    }
    AUTO(activity) activity = g_new0(struct activity, 1);
    activity->rows = id_map_new();
    activity->blocked = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    activity->options = *options;
    activity->early_counts = ARRAY_NEW(struct activity_counts);
    activity->early_syscalls = ARRAY_NEW(struct early_syscall);
    activity->totals = g_array_set_size(ARRAY_NEW(struct activity_totals),
                                        (guint)MAX(libbpf_num_possible_cpus(), 0));
    activity->measured = g_array_copy(activity->totals);
    const struct activity_settings settings = { (uint32_t)getpid(), (uint32_t)options->pid,
                                                options->counts_waits };
    activity->object = bpf_object_open(activity_program, activity_program_size, &settings,
                                       sizeof(settings), error);
    return activity->object && load_and_attach(activity, error) ? g_steal_pointer(&activity) : NULL;
}

void activity_free(struct activity *activity)
{
    if (!activity)
        return;
    ring_buffer__free(activity->exits);
    for (enum program program = 0; program < PROGRAMS; program++)
        detach(activity, program);
    bpf_object__close(activity->object);
    g_array_unref(activity->early_counts);
    g_hash_table_unref(activity->rows);
    g_hash_table_unref(activity->blocked);
    g_array_unref(activity->early_syscalls);
    g_array_unref(activity->totals);
    g_array_unref(activity->measured);
    g_free(activity);
}
