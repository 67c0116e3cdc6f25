#include "common/capture/tasks.h"

#include "common/base/clock.h"
#include "common/base/id_map.h"
#include "common/capture/procfs.h"

/* A thread runs on in the kernel after its EXIT record, to free its memory among other things. */
#define EXIT_GRACE_NS NS_PER_SECOND
#define MAX_IDLE_NS (2 * NS_PER_MINUTE)
/* A process is read again no sooner than this: for no reason, for an address, and for one more. */
#define RECHECK_NS (10 * NS_PER_SECOND)
#define STRAY_RECHECK_NS (10 * NS_PER_MS)
#define NEXT_STRAY_RECHECK_NS NS_PER_SECOND
/* The allowance for that saves up for so long. The latter half is kept for stray addresses. */
#define RECHECK_BURST_NS (20 * NS_PER_SECOND)

enum {
    RECHECK_REST = 1000, /* Times as long as the reading took. */
    RECENT_THREADS = 256,
};

struct tasks {
    const char *proc_dir;
    struct binaries *binaries;
    GHashTable *threads;                   /* By pid and tid. They own their processes. */
    GHashTable *processes;                 /* By pid: the latest to have it. */
    struct thread *recent[RECENT_THREADS]; /* By tid; saves a hash lookup a sample. */
    uint32_t epoch;
    uint64_t rechecks_paid_ns; /* Up to when their allowance is spent. */
};

static void *thread_key(uint32_t pid, uint32_t tid)
{
    return GSIZE_TO_POINTER(id_pair(pid, tid));
}

struct tasks *tasks_new(const char *proc_dir, struct binaries *binaries)
{
    struct tasks *tasks = g_new0(struct tasks, 1);
    tasks->proc_dir = proc_dir;
    tasks->binaries = binaries;
    tasks->threads = g_hash_table_new(id_map_hash, NULL);
    tasks->processes = g_hash_table_new(id_map_hash, NULL);
    tasks->epoch = 1;
    return tasks;
}

static void destroy_thread(struct tasks *tasks, struct thread *thread)
{
    struct process *process = thread->process;
    tasks->recent[thread->tid % RECENT_THREADS] = NULL;
    if (--process->threads == 0) {
        if (g_hash_table_lookup(tasks->processes, GUINT_TO_POINTER(process->pid)) == process)
            g_hash_table_remove(tasks->processes, GUINT_TO_POINTER(process->pid));
        maps_unref(process->maps);
        g_free(process);
    }
    g_clear_pointer(&thread->cgroup, g_ref_string_release);
    g_free(thread);
}

void tasks_free(struct tasks *tasks)
{
    if (!tasks)
        return;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, tasks->threads);
    for (void *thread; g_hash_table_iter_next(&iterator, NULL, &thread);)
        destroy_thread(tasks, thread);
    g_hash_table_unref(tasks->threads);
    g_hash_table_unref(tasks->processes);
    g_free(tasks);
}

static struct process *add_process(struct tasks *tasks, uint32_t pid)
{
    struct process *process = g_new0(struct process, 1);
    process->pid = pid;
    g_hash_table_insert(tasks->processes, GUINT_TO_POINTER(pid), process);
    return process;
}

static struct process *find_or_add_process(struct tasks *tasks, uint32_t pid)
{
    struct process *process = g_hash_table_lookup(tasks->processes, GUINT_TO_POINTER(pid));
    return process ? process : add_process(tasks, pid);
}

/* Takes the place of an earlier thread with the same ids. */
static void insert_thread(struct tasks *tasks, struct thread *thread)
{
    void *key = thread_key(thread->process->pid, thread->tid);
    struct thread *earlier = g_hash_table_lookup(tasks->threads, key);
    thread->process->threads++;
    g_hash_table_insert(tasks->threads, key, thread);
    if (earlier)
        destroy_thread(tasks, earlier);
}

static void read_thread(const struct tasks *tasks, struct thread *thread)
{
    g_autofree char *comm = procfs_comm(tasks->proc_dir, thread->tid);
    if (comm)
        g_strlcpy(thread->comm, comm, sizeof(thread->comm));
    struct namespaces namespaces = procfs_namespaces(tasks->proc_dir, thread->tid);
    if (namespaces.pid)
        thread->namespaces = namespaces;
    thread->epoch = tasks->epoch;
    thread->cached.batch = 0;
}

/* Until /proc says more, it is like its main thread, or has perf's name for a nameless one. */
static struct thread *add_unknown_thread(struct tasks *tasks, uint32_t pid, uint32_t tid)
{
    struct thread *thread = g_new0(struct thread, 1);
    thread->tid = tid;
    thread->process = find_or_add_process(tasks, pid);
    const struct thread *leader = g_hash_table_lookup(tasks->threads, thread_key(pid, pid));
    if (leader) {
        thread->namespaces = leader->namespaces;
        thread->cgroup = leader->cgroup ? g_ref_string_acquire(leader->cgroup) : NULL;
    }
    /* A sample taken during a switch can have the idle task's tid and another's pid. */
    if (tid == 0 || (leader && tasks->proc_dir))
        g_strlcpy(thread->comm, tid == 0 ? "swapper" : leader->comm, sizeof(thread->comm));
    else
        g_snprintf(thread->comm, sizeof(thread->comm), ":%d", (int)tid);
    insert_thread(tasks, thread);
    return thread;
}

static struct thread *get_thread(struct tasks *tasks, uint32_t pid, uint32_t tid, uint64_t time_ns)
{
    struct thread **recent = &tasks->recent[tid % RECENT_THREADS], *thread = *recent;
    if (!thread || thread->tid != tid || thread->process->pid != pid)
        thread = g_hash_table_lookup(tasks->threads, thread_key(pid, tid));
    if (!thread)
        thread = add_unknown_thread(tasks, pid, tid);
    *recent = thread;
    if (thread->epoch != tasks->epoch)
        read_thread(tasks, thread);
    thread->seen_ns = MAX(thread->seen_ns, time_ns);
    return thread;
}

struct thread *tasks_thread(struct tasks *tasks, const struct record *record)
{
    return get_thread(tasks, record->pid, record->tid, record->time_ns);
}

bool tasks_has_thread(const struct tasks *tasks, uint32_t pid, uint32_t tid)
{
    return g_hash_table_contains(tasks->threads, thread_key(pid, tid));
}

struct maps_reading {
    struct binaries *binaries;
    struct process *process;
};

static void add_map(void *context, const struct record_mmap *map)
{
    const struct maps_reading *reading = context;
    struct binary *binary = binaries_get(reading->binaries, map);
    maps_insert(&reading->process->maps, map, binary);
    binary_unref(binary);
}

const struct maps *tasks_maps(struct tasks *tasks, struct thread *thread)
{
    struct process *process = thread->process;
    if (process->maps_epoch != tasks->epoch) {
        struct maps_reading reading = { tasks->binaries, process };
        procfs_maps(tasks->proc_dir, thread->tid, add_map, &reading);
        if (!process->maps && thread->tid != process->pid)
            procfs_maps(tasks->proc_dir, process->pid, add_map, &reading);
        process->maps_epoch = tasks->epoch;
    }
    return process->maps;
}

void thread_set_cgroup(struct thread *thread, const char *cgroup)
{
    if (!cgroup || g_strcmp0(cgroup, thread->cgroup) == 0)
        return;
    g_clear_pointer(&thread->cgroup, g_ref_string_release);
    /* Not interned: GLib has one table for all threads, and a sweep has a thread of its own. */
    thread->cgroup = g_ref_string_new(cgroup);
    thread->cached.batch = 0;
}

static void apply_fork(struct tasks *tasks, const struct record *record)
{
    struct thread *parent =
        get_thread(tasks, record->parent.pid, record->parent.tid, record->time_ns);
    struct thread *child = g_memdup2(parent, sizeof(*parent));
    child->tid = record->tid;
    child->cgroup = parent->cgroup ? g_ref_string_acquire(parent->cgroup) : NULL;
    child->cached.batch = 0;
    child->has_exited = false;
    if (record->pid != record->parent.pid) {
        tasks_maps(tasks, parent);
        child->process = add_process(tasks, record->pid);
        child->process->maps = maps_ref(parent->process->maps);
        /* A parent that we cannot see says nothing of its child. */
        if (child->process->maps)
            child->process->maps_epoch = tasks->epoch;
    }
    insert_thread(tasks, child);
}

static void apply_comm(struct tasks *tasks, const struct record *record)
{
    struct thread *thread = tasks_thread(tasks, record);
    g_strlcpy(thread->comm, record->comm, sizeof(thread->comm));
    thread->cached.batch = 0;
    if (record->misc & PERF_RECORD_MISC_COMM_EXEC) {
        /* Another thread's exec ends the main thread and takes over its tid. */
        thread->has_exited = false;
        g_clear_pointer(&thread->process->maps, maps_unref);
        thread->process->maps_epoch = tasks->epoch;
    }
}

static void apply_exit(struct tasks *tasks, const struct record *record)
{
    struct thread *thread =
        g_hash_table_lookup(tasks->threads, thread_key(record->pid, record->tid));
    if (thread) {
        thread->has_exited = true;
        thread->seen_ns = MAX(thread->seen_ns, record->time_ns);
    }
}

static void apply_namespaces(struct tasks *tasks, const struct record *record)
{
    struct thread *thread = tasks_thread(tasks, record);
    thread->namespaces = record->namespaces;
    thread->cached.batch = 0;
}

void tasks_apply(struct tasks *tasks, const struct record *record)
{
    if (record->type == PERF_RECORD_FORK)
        apply_fork(tasks, record);
    else if (record->type == PERF_RECORD_COMM)
        apply_comm(tasks, record);
    else if (record->type == PERF_RECORD_EXIT)
        apply_exit(tasks, record);
    else if (record->type == PERF_RECORD_NAMESPACES)
        apply_namespaces(tasks, record);
}

void tasks_resync(struct tasks *tasks)
{
    tasks->epoch++;
}

bool tasks_recheck(struct tasks *tasks, struct thread *thread, uint64_t address, uint64_t now_ns)
{
    struct process *process = thread->process;
    const bool is_stray = address && !maps_find(process->maps, address);
    if (!process->checked_ns && !is_stray)
        process->checked_ns = now_ns;
    const uint64_t wait_ns = !is_stray                    ? RECHECK_NS
                             : process->had_stray_address ? NEXT_STRAY_RECHECK_NS
                                                          : STRAY_RECHECK_NS;
    if (now_ns < process->checked_ns + wait_ns ||
        tasks->rechecks_paid_ns > now_ns + RECHECK_BURST_NS / (is_stray ? 1 : 2))
        return false;

    const uint64_t before_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
    struct maps *old = g_steal_pointer(&process->maps);
    process->maps_epoch = 0;
    if (tasks_maps(tasks, thread))
        maps_unref(old);
    else
        process->maps = old; /* It is gone. */
    read_thread(tasks, thread);
    process->checked_ns = now_ns;
    process->had_stray_address = address && !maps_find(process->maps, address);
    tasks->rechecks_paid_ns = MAX(tasks->rechecks_paid_ns, now_ns) +
                              RECHECK_REST * (clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns);
    return true;
}

void tasks_prune(struct tasks *tasks, uint64_t now_ns)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, tasks->threads);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct thread *thread = value;
        uint64_t idle_ns = now_ns - MIN(now_ns, thread->seen_ns);
        if (thread->has_exited ? idle_ns > EXIT_GRACE_NS
                               : tasks->proc_dir && idle_ns > MAX_IDLE_NS) {
            g_hash_table_iter_remove(&iterator);
            destroy_thread(tasks, thread);
        }
    }
}
