#include "agent/missed_waits.h"

#include <math.h>

enum {
    /* The counters pass off interrupts and stolen time as waiting. */
    RUN_NS_PER_DOUBTFUL_NS = 50,
};

void missed_waits_choose(GHashTable *threads, GHashTable *unfollowed, bool was_paused)
{
    g_autoptr(GPtrArray) staying = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, threads);
    for (void *tid, *value; g_hash_table_iter_next(&iterator, &tid, &value);) {
        const struct blocked_thread *thread = value;
        if (!was_paused && !g_hash_table_contains(unfollowed, tid))
            g_hash_table_iter_remove(&iterator);
        else if (was_paused || thread->run_ns == 0)
            g_ptr_array_add(staying, tid);
    }
    g_hash_table_remove_all(unfollowed);
    for (unsigned i = 0; i < staying->len; i++)
        g_hash_table_add(unfollowed, staying->pdata[i]);
}

static void *tid_of(const struct batch *batch, const struct sample *sample)
{
    return GUINT_TO_POINTER(batch_thread_at(batch, sample->thread)->tid);
}

/* A double by tid. */
static GHashTable *sum_waits(const struct batch *batch, uint32_t event)
{
    GHashTable *sums = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    ARRAY_FOREACH (const struct sample, sample, batch->samples) {
        if (sample->event != event)
            continue;
        double *sum_ns = g_hash_table_lookup(sums, tid_of(batch, sample));
        if (!sum_ns)
            g_hash_table_insert(sums, tid_of(batch, sample), sum_ns = g_new0(double, 1));
        *sum_ns += (double)sample->period;
    }
    return sums;
}

static void trim_excess(struct batch *batch, uint32_t event, GHashTable *threads, GHashTable *sums)
{
    ARRAY_FOREACH (struct sample, sample, batch->samples) {
        const struct blocked_thread *thread =
            sample->event == event ? g_hash_table_lookup(threads, tid_of(batch, sample)) : NULL;
        if (!thread)
            continue;
        const double most_ns = (double)(thread->blocked_ns + thread->queued_ns);
        const double *sum_ns = g_hash_table_lookup(sums, tid_of(batch, sample));
        if (*sum_ns > most_ns)
            sample->period = (uint64_t)round((double)sample->period * most_ns / *sum_ns);
    }
}

void missed_waits_make_up(struct capture *capture, uint32_t event, GHashTable *threads,
                          uint64_t end_ns)
{
    if (g_hash_table_size(threads) == 0)
        return;
    struct batch *batch = capture_open_batch(capture);
    g_autoptr(GHashTable) sums = sum_waits(batch, event);
    trim_excess(batch, event, threads, sums);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, threads);
    for (void *tid, *value; g_hash_table_iter_next(&iterator, &tid, &value);) {
        const struct blocked_thread *thread = value;
        const double *sum_ns = g_hash_table_lookup(sums, tid);
        const double missed_ns = (double)thread->blocked_ns - (sum_ns ? *sum_ns : 0);
        if (missed_ns * RUN_NS_PER_DOUBTFUL_NS > (double)thread->run_ns)
            capture_add_unseen_wait(capture, event, thread->row, (uint64_t)missed_ns, end_ns);
    }
}
