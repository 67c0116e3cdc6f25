/* What context switches cost while the kernel confines a sampler's events to cgroups. */
#include "agent/sampler_state.h"

enum {
    SWITCHES_PER_STEP = 16,
};

static struct passes *open_counter(uint64_t config)
{
    return passes_open_counter(hit_counter_new(PERF_TYPE_SOFTWARE, config, SWITCHES_PER_STEP));
}

void sampler_open_switches(struct sampler *sampler)
{
    if (!sampler->options.counts_passes || !sampler->options.request->cgroups)
        return;
    sampler->switches = open_counter(PERF_COUNT_SW_CONTEXT_SWITCHES);
    sampler->crossings = open_counter(PERF_COUNT_SW_CGROUP_SWITCHES);
}

static bool is_confined(const struct channel *channel)
{
    return !channel->is_paused && !channel->is_wide;
}

static GArray *confined_attrs(const struct sampler *sampler, bool only_staying)
{
    GArray *attrs = ARRAY_NEW(struct perf_event_attr);
    for (const struct channel *channel = sampler->channels; channel < sampler_scoped_end(sampler);
         channel++) {
        if (is_confined(channel) && (channel->stays_confined || !only_staying))
            g_array_append_val(attrs, channel->attr);
    }
    return attrs;
}

void sampler_count_switches(struct sampler *sampler)
{
    g_autoptr(GArray) confined = confined_attrs(sampler, false);
    const bool costs = confined->len > 0 && sampler_is_narrowed(sampler);
    passes_enable(sampler->switches, costs);
    passes_enable(sampler->crossings, costs);
}

/* On one CPU. Each is a part of the one before. */
struct switch_counts {
    uint64_t all, crossings, at_border;
};

/* By CPU number. */
static GArray *take_counts(struct sampler *sampler)
{
    const GArray *all = passes_take(sampler->switches);
    /* Before Linux 5.13 there is no such counter. */
    const GArray *crossings = sampler->crossings ? passes_take(sampler->crossings) : all;
    GArray *counts = g_array_set_size(ARRAY_NEW(struct switch_counts), all->len);
    ARRAY_FOREACH (struct cpu_rings, rings, sampler->cpus) {
        /* A counter of its own in the scope would make every crossing dearer. */
        const uint64_t starts = ring_take_starts(&rings->samples);
        if ((unsigned)rings->cpu >= all->len)
            continue;
        const uint64_t crossed = *ARRAY_AT(uint64_t, crossings, rings->cpu);
        *ARRAY_AT(struct switch_counts, counts, rings->cpu) =
            (struct switch_counts){ *ARRAY_AT(uint64_t, all, rings->cpu), crossed,
                                    MIN(crossed, 2 * starts) };
    }
    return counts;
}

static uint64_t time_of(const struct switch_counts *counts, struct switch_price price)
{
    return counts->all * price.any_ns + counts->crossings * price.crossing_ns +
           counts->at_border * price.border_ns;
}

/* The events that stay confined share what they would cost alone. Returns that. */
static uint64_t charge_staying(struct sampler *sampler, const GArray *counts)
{
    g_autoptr(GArray) staying = confined_attrs(sampler, true);
    if (staying->len == 0)
        return 0;
    const struct switch_price price = price_of_switch(staying, sampler->options.costs);
    g_autofree struct cost *shares = g_new0(struct cost, counts->len);
    uint64_t most_ns = 0;
    for (unsigned cpu = 0; cpu < counts->len; cpu++) {
        shares[cpu].time_ns =
            time_of(ARRAY_AT(struct switch_counts, counts, cpu), price) / staying->len;
        most_ns = MAX(most_ns, shares[cpu].time_ns);
    }
    for (unsigned i = 0; i < sampler->options.events->len; i++) {
        const struct channel *channel = &sampler->channels[i];
        if (!is_confined(channel) || !channel->stays_confined)
            continue;
        sampler->work.events[i].kernel_ns += most_ns;
        sampler_note_slice_costs(sampler, channel, shares, counts->len);
    }
    return most_ns * staying->len;
}

void sampler_measure_switches(struct sampler *sampler)
{
    if (!sampler->switches)
        return;
    g_autoptr(GArray) counts = take_counts(sampler);
    g_autoptr(GArray) confined = confined_attrs(sampler, false);
    const struct switch_price price = price_of_switch(confined, sampler->options.costs);
    g_autofree struct cost *costs = g_new(struct cost, counts->len);
    for (unsigned cpu = 0; cpu < counts->len; cpu++) {
        const struct switch_counts *own = ARRAY_AT(struct switch_counts, counts, cpu);
        costs[cpu] = (struct cost){ .count = own->all, .time_ns = time_of(own, price) };
    }
    const uint64_t whole_ns = sampler_charge_cpus(sampler, costs, counts->len);
    const uint64_t staying_ns = charge_staying(sampler, counts);
    sampler->work.scope_ns += whole_ns - MIN(staying_ns, whole_ns);
}
