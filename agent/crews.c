#include "agent/crews.h"

#include <math.h>

#define LASTING_SHARE 0.2 /* Of the batch. */

/* A thread is also a crew of one. */
struct crew {
    double run_ns, active_ns;
    bool has_samples;
    uint64_t run_from_ns, time_ns; /* Of the last of those. */
    unsigned slice_count;          /* In which it has any. */
    unsigned cpu_count;            /* In this slice. */
    unsigned visit;                /* The last in which it was met. */
};

struct member {
    struct crew alone, *crew;
};

struct crews {
    GHashTable *by_name;    /* One of its struct batch_thread to the struct crew. */
    struct member *members; /* One for each of the batch's threads. */
    double batch_ns;
    unsigned visit; /* Counts the walks over one CPU's samples. */
};

static guint hash_name(const void *key)
{
    const struct batch_thread *thread = key;
    return g_str_hash(thread->comm) ^ thread->container;
}

static gboolean share_name(const void *a, const void *b)
{
    const struct batch_thread *left = a, *right = b;
    return left->container == right->container && g_str_equal(left->comm, right->comm);
}

/* In a storm most brief threads lose their names, and may have been of any crew in the cgroup. */
static void add_nameless(void *key, void *value, void *by_name)
{
    const struct batch_thread *thread = key;
    const struct batch_thread others = { .comm = COMM_OTHERS, .container = thread->container };
    const struct crew *nameless = g_hash_table_lookup(by_name, &others);
    struct crew *crew = value;
    if (nameless && nameless != crew)
        crew->run_ns += nameless->run_ns;
}

struct crews *crews_new(const struct batch *batch, uint64_t batch_ns)
{
    struct crews *crews = g_new(struct crews, 1);
    *crews = (struct crews){ .by_name = g_hash_table_new_full(hash_name, share_name, NULL, g_free),
                             .members = g_new(struct member, batch->threads->len),
                             .batch_ns = (double)batch_ns };
    for (unsigned row = 0; row < batch->threads->len; row++) {
        struct batch_thread *thread = ARRAY_AT(struct batch_thread, batch->threads, row);
        struct crew *crew = g_hash_table_lookup(crews->by_name, thread);
        if (!crew)
            g_hash_table_insert(crews->by_name, thread, crew = g_new0(struct crew, 1));
        crew->run_ns += (double)thread->run_ns;
        crews->members[row] = (struct member){ { .run_ns = (double)thread->run_ns }, crew };
    }
    g_hash_table_foreach(crews->by_name, add_nameless, crews->by_name);
    return crews;
}

void crews_free(struct crews *crews)
{
    if (!crews)
        return;
    g_hash_table_unref(crews->by_name);
    g_free(crews->members);
    g_free(crews);
}

/* A slice stands for its cycle. In a free run it was active from its first sample to its last. */
static void note_activity(struct crew *crew, const struct sample *sample, struct run run)
{
    const bool is_new_run = !crew->has_samples || crew->run_from_ns != run.from_ns;
    if (run.weight > 1 && is_new_run)
        crew->active_ns += run.cycle_ns;
    else if (run.weight <= 1 && !is_new_run)
        crew->active_ns += (double)sample->time_ns - (double)crew->time_ns;
    crew->slice_count += run.weight > 1 && is_new_run;
    crew->has_samples = true;
    crew->run_from_ns = run.from_ns;
    crew->time_ns = sample->time_ns;
}

void crews_note(struct crews *crews, const struct sample *sample, struct run run)
{
    struct member *member = &crews->members[sample->thread];
    note_activity(&member->alone, sample, run);
    note_activity(member->crew, sample, run);
}

/* A thread of which enough is known is judged alone: its namesakes may have other work. */
static struct crew *crew_of(const struct crews *crews, const struct sample *sample)
{
    struct member *member = &crews->members[sample->thread];
    const bool is_known =
        member->alone.slice_count > 1 || member->alone.run_ns > LASTING_SHARE * crews->batch_ns;
    return is_known ? &member->alone : member->crew;
}

/* NULL if it has been met in this visit. */
static struct crew *meet(struct crews *crews, const struct sample *sample)
{
    struct crew *crew = crew_of(crews, sample);
    const bool is_new = crew->visit != crews->visit;
    crew->visit = crews->visit;
    return is_new ? crew : NULL;
}

void crews_begin_slice(struct crews *crews, struct sample **samples, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        crew_of(crews, samples[i])->cpu_count = 0;
    for (unsigned i = 0; i < count; i++) {
        crews->visit += i == 0 || samples[i]->cpu != samples[i - 1]->cpu;
        struct crew *crew = meet(crews, samples[i]);
        if (crew)
            crew->cpu_count++;
    }
}

double crews_share_of_cpu(struct crews *crews, struct sample **samples, unsigned count)
{
    double share = 0;
    crews->visit++;
    for (unsigned i = 0; i < count; i++) {
        const struct crew *crew = meet(crews, samples[i]);
        if (crew)
            share +=
                crew->run_ns / fmax(fmin(crew->active_ns, crews->batch_ns), 1) / crew->cpu_count;
    }
    return fmin(share, 1);
}
