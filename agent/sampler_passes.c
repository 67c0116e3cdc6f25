/* What a sampler's events cost apart from their samples: passes, hits and mappings. */
#include "agent/sampler_state.h"
#include "agent/tracepoints.h"

enum {
    /* A counter's empty samples should cost little beside its hits, and a step less than a slice.
     */
    CHEAP_HITS_PER_STEP = 64,
    DEAR_HITS_PER_STEP = 16,
};

/* Where a program cannot count them. */
static struct passes *open_counter(const struct sampler *sampler, const struct event_spec *event)
{
    const struct perf_event_attr *attr = &event->attr;
    const bool is_tracepoint = attr->type == PERF_TYPE_TRACEPOINT;
    if (!event_has_hits(event)) /* Such a tracepoint gives the scheduler's times. */
        return is_tracepoint
                   ? passes_open_counter(hit_counter_new(
                         PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, CHEAP_HITS_PER_STEP))
                   : NULL;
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
    /* The kernel prepares a record of every mapping, before it finds that only code is wanted. */
    if (options->counts_passes)
        sampler->extra[SIDEBAND].passes = passes_open_counter(hit_counter_new_mappings());
}

uint64_t sampler_hit_ns(const struct sampler *sampler, unsigned event)
{
    return sampler->channels[event].price.hit_ns;
}

uint64_t sampler_charge_cpus(struct sampler *sampler, const struct cost *costs, unsigned cpu_count)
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

void sampler_note_slice_costs(struct sampler *sampler, const struct channel *channel,
                              const struct cost *costs, unsigned cpu_count)
{
    const uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    for (uint32_t cpu = 0; channel->slice_ns > 0 && cpu < cpu_count; cpu++) {
        const struct pass_cost cost = { now_ns, costs[cpu].time_ns, cpu, channel->set };
        if (cost.cost_ns > 0)
            g_array_append_val(sampler->work.slice_passes, cost);
    }
}

static uint64_t charge_passes(struct sampler *sampler, const struct channel *channel,
                              uint64_t each_ns)
{
    if (!channel->passes)
        return 0;
    const GArray *counts = passes_take(channel->passes);
    g_autofree struct cost *costs = g_new(struct cost, counts->len);
    for (unsigned cpu = 0; cpu < counts->len; cpu++) {
        const uint64_t count = *ARRAY_AT(uint64_t, counts, cpu);
        costs[cpu] = (struct cost){ .count = count, .time_ns = count * each_ns };
    }
    sampler_note_slice_costs(sampler, channel, costs, counts->len);
    return sampler_charge_cpus(sampler, costs, counts->len);
}

void sampler_measure_passes(struct sampler *sampler)
{
    for (unsigned i = 0; i < sampler->options.events->len; i++) {
        const struct channel *channel = &sampler->channels[i];
        sampler->work.events[i].kernel_ns +=
            charge_passes(sampler, channel, channel->price.pass_ns);
    }
    sampler->work.sideband_ns +=
        charge_passes(sampler, &sampler->extra[SIDEBAND], sampler->options.costs->mapping_ns);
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
    sampler->work.events[event].kernel_ns += sampler_charge_cpus(sampler, costs, cpu_count);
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
