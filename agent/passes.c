#include "agent/passes.h"

#include "agent/bpf_object.h"
#include "common/base/array.h"

#include <bpf/bpf.h>

extern const char passes_program[];
extern const size_t passes_program_size;

struct passes {
    struct hit_counter *counter; /* If NULL, the next three are the program's. */
    char *tracepoint;
    struct bpf_object *object;
    struct bpf_link *link; /* Or NULL. */
    bool is_enabled;
    GArray *totals, *news; /* uint64_t */
};

static struct passes *passes_new(void)
{
    struct passes *passes = g_new0(struct passes, 1);
    passes->totals =
        g_array_set_size(ARRAY_NEW(uint64_t), (guint)MAX(libbpf_num_possible_cpus(), 0));
    passes->news = g_array_copy(passes->totals);
    return passes;
}

struct passes *passes_open_program(const char *tracepoint)
{
    AUTO(passes) passes = passes_new();
    passes->tracepoint = g_strdup(tracepoint);
    passes->object = bpf_object_open(passes_program, passes_program_size, NULL, 0, NULL);
    if (!passes->object || !bpf_object_load(passes->object, NULL))
        return NULL;
    passes_enable(passes, true);
    return passes->link ? g_steal_pointer(&passes) : NULL;
}

struct passes *passes_open_counter(struct hit_counter *counter)
{
    AUTO(passes) passes = passes_new();
    passes->counter = counter;
    passes->is_enabled = hit_counter_enable(passes->counter, true);
    return passes->is_enabled ? g_steal_pointer(&passes) : NULL;
}

void passes_free(struct passes *passes)
{
    if (!passes)
        return;
    passes_enable(passes, false);
    hit_counter_free(passes->counter);
    bpf_object__close(passes->object);
    g_array_unref(passes->totals);
    g_array_unref(passes->news);
    g_free(passes->tracepoint);
    g_free(passes);
}

void passes_enable(struct passes *passes, bool enabled)
{
    if (!passes)
        return;
    passes->is_enabled = enabled;
    if (passes->counter)
        hit_counter_enable(passes->counter, enabled);
    else if (!enabled)
        bpf_link__destroy(g_steal_pointer(&passes->link));
    else if (!passes->link)
        passes->link = bpf_program__attach_raw_tracepoint(
            bpf_object__next_program(passes->object, NULL), passes->tracepoint);
}

void passes_follow_cpus(struct passes *passes)
{
    if (!passes || !passes->counter || !passes->is_enabled)
        return;
    hit_counter_enable(passes->counter, false);
    hit_counter_enable(passes->counter, true);
}

/* Into `news`. */
static bool read_totals(struct passes *passes)
{
    if (!passes->counter)
        return bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(passes->object, "passes"),
                                   &(uint32_t){ 0 }, passes->news->data) == 0;
    for (unsigned cpu = 0; cpu < passes->news->len; cpu++)
        *ARRAY_AT(uint64_t, passes->news, cpu) = hit_counter_total(passes->counter, cpu);
    return true;
}

const GArray *passes_take(struct passes *passes)
{
    const bool is_read = read_totals(passes);
    uint64_t *total = (uint64_t *)(void *)passes->totals->data;
    ARRAY_FOREACH (uint64_t, count, passes->news) {
        *count = is_read ? *count - *total : 0;
        *total++ += *count;
    }
    return passes->news;
}

int passes_alarm_fd(const struct passes *passes)
{
    return passes && passes->counter ? hit_counter_alarm_fd(passes->counter) : -1;
}
