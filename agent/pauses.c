#include "agent/pauses.h"

#include "common/base/array.h"

bool pauses_last(const GArray *pauses)
{
    return pauses->len && ARRAY_AT(struct pause, pauses, pauses->len - 1)->until_ns == UINT64_MAX;
}

void pauses_begin(GArray *pauses, uint64_t now_ns)
{
    g_array_append_vals(pauses, &(struct pause){ .from_ns = now_ns, .until_ns = UINT64_MAX }, 1);
}

void pauses_end(GArray *pauses, uint64_t now_ns, double cycle_ns, double slice_ns)
{
    struct pause *last = ARRAY_AT(struct pause, pauses, pauses->len - 1);
    *last = (struct pause){ last->from_ns, now_ns, cycle_ns, slice_ns };
}

uint64_t pauses_within_ns(const GArray *pauses, uint64_t from_ns, uint64_t until_ns)
{
    uint64_t total_ns = 0;
    ARRAY_FOREACH (const struct pause, pause, pauses)
        total_ns +=
            CLAMP(pause->until_ns, from_ns, until_ns) - CLAMP(pause->from_ns, from_ns, until_ns);
    return total_ns;
}

struct run pauses_run_at(const GArray *pauses, uint64_t time_ns)
{
    for (unsigned i = pauses->len; i-- > 0;) {
        const struct pause *pause = ARRAY_AT(struct pause, pauses, i);
        if (pause->until_ns > time_ns)
            continue;
        const bool has_ended = i + 1 < pauses->len;
        if (has_ended && time_ns > pause[1].from_ns) /* Events take a while to turn off and on. */
            return (struct run){ pause[1].from_ns, pause[1].until_ns, 1, 0 };
        /* A slice that has ended was a little longer or shorter than planned. */
        const double slice_ns =
            has_ended ? (double)(pause[1].from_ns - pause->until_ns) : pause->slice_ns;
        return (struct run){ pause->until_ns, has_ended ? pause[1].from_ns : UINT64_MAX,
                             MAX(pause->cycle_ns / MAX(slice_ns, 1), 1), pause->cycle_ns };
    }
    return (struct run){ 0, pauses->len ? ARRAY_AT(struct pause, pauses, 0)->from_ns : UINT64_MAX,
                         1, 0 };
}

void pauses_forget(GArray *pauses, uint64_t time_ns)
{
    unsigned count = 0;
    ARRAY_FOREACH (const struct pause, pause, pauses)
        count += pause->until_ns < time_ns;
    /* The last of those still gives the weight of its run, unless that is free. */
    if (count > 0 && ARRAY_AT(struct pause, pauses, count - 1)->cycle_ns > 0)
        count--;
    g_array_remove_range(pauses, 0, count);
}
