#include "agent/pauses.h"

#include "common/base/array.h"

bool pauses_last(const GArray *pauses)
{
    return pauses->len && ARRAY_AT(struct pause, pauses, pauses->len - 1)->until_ns == UINT64_MAX;
}

void pauses_turn(GArray *pauses, uint64_t now_ns)
{
    if (pauses_last(pauses))
        ARRAY_AT(struct pause, pauses, pauses->len - 1)->until_ns = now_ns;
    else
        g_array_append_vals(pauses, &(struct pause){ now_ns, UINT64_MAX }, 1);
}

uint64_t pauses_within_ns(const GArray *pauses, uint64_t from_ns, uint64_t until_ns)
{
    uint64_t total_ns = 0;
    ARRAY_FOREACH (const struct pause, pause, pauses)
        total_ns +=
            CLAMP(pause->until_ns, from_ns, until_ns) - CLAMP(pause->from_ns, from_ns, until_ns);
    return total_ns;
}

double pauses_weight(const GArray *pauses, uint64_t time_ns, uint64_t end_ns)
{
    for (unsigned i = pauses->len; i-- > 0;) {
        const struct pause *pause = ARRAY_AT(struct pause, pauses, i);
        if (pause->until_ns <= time_ns && pause->until_ns < end_ns)
            return (double)(end_ns - pause->from_ns) / (double)(end_ns - pause->until_ns);
        end_ns = MIN(end_ns, pause->from_ns);
    }
    return 1;
}

void pauses_forget(GArray *pauses, uint64_t end_ns)
{
    unsigned count = 0;
    ARRAY_FOREACH (const struct pause, pause, pauses)
        count += pause->until_ns < end_ns;
    g_array_remove_range(pauses, 0, count);
}
