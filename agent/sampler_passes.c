/* What a sampler's events cost apart from their samples: passes, hits, switches and mappings. */
#include "agent/sampler_state.h"
#include "agent/tracepoints.h"

enum {
    /* A counter's empty samples should cost little beside its hits, and a step less than a slice.
     */
    CHEAP_HITS_PER_STEP = 64,
    DEAR_HITS_PER_STEP = 16,
};

static struct passes *open_switch_counter(uint64_t step)
{
    return passes_open_counter(
        hit_counter_new(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, step));
}

/* Where a program cannot count them. */
static struct passes *open_counter(const struct sampler *sampler, const struct event_spec *event)
{
    const struct perf_event_attr *attr = &event->attr;
    const bool is_tracepoint = attr->type == PERF_TYPE_TRACEPOINT;
    if (!event_has_hits(event)) /* Such a tracepoint gives the scheduler's times. */
        return is_tracepoint ? open_switch_counter(CHEAP_HITS_PER_STEP) : NULL;
    if (!is_tracepoint && !sampler->options.request->cgroups) /* Its samples show every hit. */
        return NULL;
    return passes_open_counter(hit_counter_new(
        attr->type,
        event_is_syscall(event) ? tracepoints_id("raw_syscalls:sys_enter") : attr->config,
        event->probe.traps > 0 ? DEAR_HITS_PER_STEP : CHEAP_HITS_PER_STEP));
}

static enum pass_counting count_passes(struct sampler *sampler, unsigned index)
{
    const struct event_spec *event = ARRAY_AT(struct event_spec, sampler->options.events, index);
    struct channel *channel = &sampler->channels[index];
    g_autofree char *tracepoint = event_raw_tracepoint(event);
    channel->passes = tracepoint ? passes_open_program(tracepoint) : NULL;
    if (channel->passes)
        return PASSES_BY_PROGRAM;
    channel->passes = open_counter(sampler, event);
    return channel->passes ? PASSES_BY_COUNTER : PASSES_UNCOUNTED;
}

void sampler_open_passes(struct sampler *sampler)
{
    const struct sampler_options *options = &sampler->options;
    enum pass_counting calls = PASSES_UNCOUNTED; /* The first system call counts for them all. */
    for (unsigned i = 0; i < options->events->len; i++) {
        const struct event_spec *event = ARRAY_AT(struct event_spec, options->events, i);
        enum pass_counting counting = event_is_syscall(event) ? calls : PASSES_UNCOUNTED;
        if (counting == PASSES_UNCOUNTED && options->counts_passes)
            counting = count_passes(sampler, i);
        calls = event_is_syscall(event) ? counting : calls;
        sampler->channels[i].price = price_of_event(event, counting, options->costs);
    }
    if (!options->counts_passes)
        return;
    /* The kernel prepares a record of every mapping, before it finds that only code is wanted. */
    sampler->extra[SIDEBAND].passes = passes_open_counter(hit_counter_new_mappings());
    sampler->switches = options->request->cgroups ? open_switch_counter(DEAR_HITS_PER_STEP) : NULL;
    sampler->switch_price = price_of_switch(options->events, options->costs);
}

void sampler_add_alarm_fds(const struct sampler *sampler, GArray *fds)
{
    const struct pollfd alarms[] = {
        { .fd = passes_alarm_fd(sampler->switches), .events = POLLIN },
        { .fd = passes_alarm_fd(sampler->extra[SIDEBAND].passes), .events = POLLIN },
    };
    g_array_append_vals(fds, alarms, G_N_ELEMENTS(alarms));
}

uint64_t sampler_hit_ns(const struct sampler *sampler, unsigned event)
{
    return sampler->channels[event].price.hit_ns;
}

/* The costs are by CPU number. Returns the time of the CPU that has most. */
static uint64_t charge_cpus(struct sampler *sampler, const struct cost *costs, size_t cpu_count)
{
    uint64_t most_ns = 0;
    for (unsigned row = 0; row < sampler->cpus->len; row++) {
        const size_t cpu = (size_t)ARRAY_AT(struct cpu_rings, sampler->cpus, row)->cpu;
        const struct cost cost = cpu < cpu_count ? costs[cpu] : (struct cost){ 0 };
        sampler->counts[row].probes.count += cost.count;
        sampler->counts[row].probes.time_ns += cost.time_ns;
        most_ns = MAX(most_ns, cost.time_ns);
    }
    return most_ns;
}

static uint64_t charge_passes(struct sampler *sampler, const GArray *counts, uint64_t each_ns)
{
    g_autofree struct cost *costs = g_new(struct cost, counts->len);
    for (unsigned cpu = 0; cpu < counts->len; cpu++) {
        const uint64_t count = *ARRAY_AT(uint64_t, counts, cpu);
        costs[cpu] = (struct cost){ .count = count, .time_ns = count * each_ns };
    }
    return charge_cpus(sampler, costs, counts->len);
}

static uint64_t charge_switches(struct sampler *sampler, const GArray *counts)
{
    const struct switch_price *price = &sampler->switch_price;
    g_autofree struct cost *costs = g_new0(struct cost, counts->len);
    ARRAY_FOREACH (struct cpu_rings, rings, sampler->cpus) {
        const uint64_t count =
            (unsigned)rings->cpu < counts->len ? *ARRAY_AT(uint64_t, counts, rings->cpu) : 0;
        if (count == 0)
            continue;
        /* A counter of its own in the scope would make every switch dearer. */
        const uint64_t starts = ring_take_starts(&rings->samples);
        const uint64_t at_border = MIN(count, 2 * starts);
        costs[rings->cpu] =
            (struct cost){ .count = count,
                           .time_ns = count * price->any_ns + at_border * price->border_ns };
    }
    return charge_cpus(sampler, costs, counts->len);
}

static void note_slice_passes(struct sampler *sampler, const struct channel *channel,
                              const GArray *counts)
{
    const uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    for (uint32_t cpu = 0; cpu < counts->len; cpu++) {
        const struct pass_cost cost = { now_ns,
                                        *ARRAY_AT(uint64_t, counts, cpu) * channel->price.pass_ns,
                                        cpu, channel->set };
        if (cost.cost_ns > 0)
            g_array_append_val(sampler->work.slice_passes, cost);
    }
}

void sampler_measure_passes(struct sampler *sampler)
{
    for (unsigned i = 0; i < sampler->options.events->len; i++) {
        const struct channel *channel = &sampler->channels[i];
        if (!channel->passes)
            continue;
        const GArray *counts = passes_take(channel->passes);
        sampler->work.events[i].kernel_ns += charge_passes(sampler, counts, channel->price.pass_ns);
        if (channel->slice_ns > 0)
            note_slice_passes(sampler, channel, counts);
    }
    struct passes *mappings = sampler->extra[SIDEBAND].passes;
    if (mappings)
        sampler->work.sideband_ns +=
            charge_passes(sampler, passes_take(mappings), sampler->options.costs->mapping_ns);
    if (sampler->switches)
        sampler->work.scope_ns += charge_switches(sampler, passes_take(sampler->switches));
}

/* Those behind some samples of one event on one CPU. */
static struct cost cost_of_hits(const struct event_price *price, struct sample_sum sum)
{
    const uint64_t unsampled = MAX(sum.period, sum.samples) - sum.samples;
    const uint64_t count = price->trap_ns > 0 ? unsampled + sum.samples : unsampled;
    return (struct cost){ .count = price->pass_ns > 0 ? 0 : count, /* Or they count as passes. */
                          .time_ns = unsampled * price->hit_ns + sum.samples * price->trap_ns };
}

/* Zeroes the sums, which are by CPU number. */
static void charge_hits(struct sampler *sampler, unsigned event, struct sample_sum *sums,
                        unsigned cpu_count)
{
    g_autofree struct cost *costs = g_new(struct cost, cpu_count);
    for (unsigned cpu = 0; cpu < cpu_count; cpu++) {
        costs[cpu] = cost_of_hits(&sampler->channels[event].price, sums[cpu]);
        sums[cpu] = (struct sample_sum){ 0 };
    }
    sampler->work.events[event].kernel_ns += charge_cpus(sampler, costs, cpu_count);
}

void sampler_measure_hits(struct sampler *sampler, const struct batch *batch)
{
    const GArray *cpus = sampler->cpus;
    const unsigned cpu_count = (unsigned)ARRAY_AT(struct cpu_rings, cpus, cpus->len - 1)->cpu + 1;
    const unsigned event_count = sampler->options.events->len;
    /* By event, if it has hits, and then by CPU. The samples in the scope join those outside. */
    g_autofree struct sample_sum **sums = g_new0(struct sample_sum *, event_count);
    for (unsigned i = 0; i < event_count; i++) {
        const struct channel *channel = &sampler->channels[i];
        if (channel->price.hit_ns > 0)
            sums[i] = capture_outside_sums(sampler->options.capture,
                                           sampler_sample_source(sampler, channel), cpu_count);
    }
    for (; sampler->seen_samples < batch->samples->len; sampler->seen_samples++) {
        const struct sample *sample =
            ARRAY_AT(struct sample, batch->samples, sampler->seen_samples);
        if (sums[sample->event] && sample->cpu < cpu_count) {
            sums[sample->event][sample->cpu].samples++;
            sums[sample->event][sample->cpu].period += sample->period;
        }
    }
    for (unsigned i = 0; i < event_count; i++) {
        if (sums[i])
            charge_hits(sampler, i, sums[i], cpu_count);
    }
}
