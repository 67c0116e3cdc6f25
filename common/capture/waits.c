#include "common/capture/waits.h"

enum {
    MAX_WAITS = 1 << 16, /* Past so many blocked threads, further waits are not followed. */
    MAX_REMEMBERED = 1 << 13,
    MIN_REMEMBERED_NS = 1000000,
    AGE_PER_LENGTH = 1000, /* A wait stays the longest for so many times its length. */
};

struct wait {
    uint32_t pid;
    uint64_t cgroup;
    struct sample sample;
};

struct waits {
    GHashTable *by_tid;  /* struct wait */
    GHashTable *longest; /* The same, of waits that have been counted. */
};

struct waits *waits_new(void)
{
    struct waits *waits = g_new0(struct waits, 1);
    waits->by_tid = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    waits->longest = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return waits;
}

void waits_free(struct waits *waits)
{
    if (!waits)
        return;
    g_hash_table_unref(waits->by_tid);
    g_hash_table_unref(waits->longest);
    g_free(waits);
}

void waits_begin(struct waits *waits, const struct record *record, const struct sample *sample)
{
    /* The idle task waits for nothing, and an exiting thread's last switch has no tid. */
    if (record->tid == 0 || record->tid == PID_UNKNOWN ||
        g_hash_table_size(waits->by_tid) >= MAX_WAITS)
        return;
    const struct wait wait = { record->pid, record->sample.cgroup, *sample };
    g_hash_table_insert(waits->by_tid, GUINT_TO_POINTER(record->tid),
                        g_memdup2(&wait, sizeof(wait)));
}

static void remember(struct waits *waits, uint32_t tid, struct wait wait, uint64_t end_ns)
{
    wait.sample.period = end_ns - MIN(end_ns, wait.sample.time_ns);
    wait.sample.time_ns = end_ns;
    if (wait.sample.period < MIN_REMEMBERED_NS)
        return;
    const struct wait *old = g_hash_table_lookup(waits->longest, GUINT_TO_POINTER(tid));
    if (old && old->pid == wait.pid &&
        old->sample.period > wait.sample.period + (end_ns - old->sample.time_ns) / AGE_PER_LENGTH)
        return;
    if (!old && g_hash_table_size(waits->longest) >= MAX_REMEMBERED) /* Most will have exited. */
        g_hash_table_remove_all(waits->longest);
    g_hash_table_insert(waits->longest, GUINT_TO_POINTER(tid), g_memdup2(&wait, sizeof(wait)));
}

uint32_t waits_likely_stack(const struct waits *waits, uint32_t pid, uint32_t tid)
{
    const struct wait *wait = g_hash_table_lookup(waits->longest, GUINT_TO_POINTER(tid));
    return wait && wait->pid == pid ? wait->sample.stack : STACK_ROOT_UNKNOWN;
}

static void end_wait(struct waits *waits, const struct wait *wait, uint32_t tid, uint64_t end_ns,
                     wait_sink *sink, void *context)
{
    remember(waits, tid, *wait, end_ns);
    struct sample sample = wait->sample;
    sample.period *= end_ns - MIN(end_ns, sample.time_ns);
    sample.time_ns = end_ns;
    sink(context, &(struct record){ .pid = wait->pid, .tid = tid, .sample.cgroup = wait->cgroup },
         sample);
}

void waits_follow(struct waits *waits, const struct record *record, wait_sink *sink, void *context)
{
    void *tid = GUINT_TO_POINTER(record->tid);
    if (record->type == PERF_RECORD_EXIT) /* The record of its waking may have been lost. */
        g_hash_table_remove(waits->by_tid, tid);
    bool is_out = record->misc & PERF_RECORD_MISC_SWITCH_OUT;
    if ((record->type != PERF_RECORD_SWITCH && record->type != PERF_RECORD_SWITCH_CPU_WIDE) ||
        (is_out && !(record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT)))
        return;
    const struct wait *wait = is_out ? NULL : g_hash_table_lookup(waits->by_tid, tid);
    if (wait)
        end_wait(waits, wait, record->tid, record->time_ns, sink, context);
    g_hash_table_remove(waits->by_tid, tid); /* One that was preempted did not block. */
}

void waits_count_all(struct waits *waits, uint64_t now_ns, bool they_end, wait_sink *sink,
                     void *context)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, waits->by_tid);
    for (void *tid, *value; g_hash_table_iter_next(&iterator, &tid, &value);) {
        struct wait *wait = value;
        if (wait->sample.time_ns >= now_ns)
            continue;
        end_wait(waits, wait, GPOINTER_TO_UINT(tid), now_ns, sink, context);
        wait->sample.time_ns = now_ns;
    }
    if (they_end)
        g_hash_table_remove_all(waits->by_tid);
}

void waits_move_stacks(struct waits *waits, const struct stack_table *from, struct stack_table *to)
{
    g_autoptr(GList) open = g_list_concat(g_hash_table_get_values(waits->by_tid),
                                          g_hash_table_get_values(waits->longest));
    g_autoptr(GArray) stacks = ARRAY_NEW(uint32_t);
    for (const GList *link = open; link; link = link->next)
        g_array_append_val(stacks, ((struct wait *)link->data)->sample.stack);
    struct stack_table *used = stack_table_extract(from, (void *)stacks->data, stacks->len);
    g_autofree uint32_t *new_ids = stack_table_merge(to, used);
    stack_table_unref(used);
    unsigned i = 0;
    for (const GList *link = open; link; link = link->next)
        ((struct wait *)link->data)->sample.stack = new_ids[*ARRAY_AT(uint32_t, stacks, i++)];
}
