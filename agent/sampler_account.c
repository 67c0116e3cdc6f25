/* What a sampler lost and what it cost, for each batch. */
#include "agent/sampler_state.h"

#include <math.h>

enum {
    PRICED_SAMPLES = 64,
    SAMPLES_PER_PRICING = 1024,
};

static uint64_t take_tally(struct channel *channel)
{
    uint64_t tally = channel->tally;
    channel->tally = 0;
    return tally;
}

/* A LOST record comes only with the next record that fits, and blames that record's event. */
static void account_losses(struct sampler *sampler, struct batch *batch)
{
    batch->stats.lost.records = 0;
    for (unsigned i = 0; i < sampler->options.events->len; i++) {
        struct channel *channel = &sampler->channels[i];
        /* With a program, the event's own records are only about throttling. */
        uint64_t lost = take_tally(
            channel->unwinder ? ARRAY_AT(struct channel, sampler->outputs, channel->program)
                              : channel);
        ARRAY_AT(struct batch_event, batch->events, i)->lost.records = lost;
        batch->stats.lost.records += lost;
    }
    batch->stats.lost_sideband = take_tally(&sampler->extra[SIDEBAND]);
}

/*
 * Events on an ancestor of the scope fill the rings with its neighbours' samples too. Nothing says
 * whose records were lost, so the scope gets the share that it had of those that were read.
 */
static void apportion_losses(struct sampler *sampler, struct batch *batch)
{
    uint64_t outside = capture_counts(sampler->options.capture).outside_scope;
    outside -= sampler->outside_scope;
    sampler->outside_scope += outside;
    if (!outside)
        return;
    double share = (double)batch->samples->len / (double)(batch->samples->len + outside);
    batch->stats.lost.records = 0;
    ARRAY_FOREACH (struct batch_event, event, batch->events) {
        event->lost.records = (uint64_t)(share * (double)event->lost.records);
        batch->stats.lost.records += event->lost.records;
    }
}

static uint64_t cost_of_event(const struct channel *channel, const struct unit_costs *costs)
{
    const struct perf_event_attr *attr = &channel->attr;
    return event_is_clock(attr) || event_is_hardware(attr) ? costs->interrupt_sample_ns
                                                           : costs->inline_sample_ns;
}

/* The events share a ring, so each CPU's samples are priced at the mix of the batch's latest. */
static uint64_t mean_sample_cost_ns(const struct sampler *sampler, const struct unit_costs *costs,
                                    const struct batch *batch)
{
    const unsigned count = MIN(batch->samples->len, PRICED_SAMPLES);
    uint64_t total_ns = 0;
    for (unsigned i = batch->samples->len - count; i < batch->samples->len; i++) {
        const struct sample *sample = ARRAY_AT(struct sample, batch->samples, i);
        total_ns += cost_of_event(&sampler->channels[sample->event], costs);
        for (uint32_t stack = sample->stack; !stack_is_empty(stack);
             stack = stack_caller(batch->stacks, stack))
            total_ns += costs->frame_ns;
    }
    return count ? total_ns / count : cost_of_event(sampler->channels, costs);
}

static uint64_t pass_ns(const struct event_spec *event, const struct unit_costs *costs)
{
    if (!event_has_hits(event)) /* Its samples do not say how many passes were hits. */
        return costs->hit_ns;
    return event_is_syscall(event) ? costs->syscall_pass_ns : costs->pass_ns;
}

/* The counts are by CPU number. */
static void charge_event(struct sampler *sampler, unsigned event, const uint64_t *counts,
                         size_t cpu_count, struct cost each)
{
    uint64_t most = 0;
    for (unsigned row = 0; row < sampler->cpus->len; row++) {
        const size_t cpu = (size_t)ARRAY_AT(struct cpu_rings, sampler->cpus, row)->cpu;
        const uint64_t count = cpu < cpu_count ? counts[cpu] : 0;
        sampler->counts[row].probes.count += count * each.count;
        sampler->counts[row].probes.time_ns += count * each.time_ns;
        most = MAX(most, count);
    }
    sampler->work.events[event].kernel_ns += most * each.time_ns;
}

static void note_slice_passes(struct sampler *sampler, unsigned set, const GArray *counts,
                              uint64_t each_ns)
{
    const uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    for (uint32_t cpu = 0; cpu < counts->len; cpu++) {
        const struct pass_cost cost = { now_ns, *ARRAY_AT(uint64_t, counts, cpu) * each_ns, cpu,
                                        set };
        if (cost.cost_ns > 0)
            g_array_append_val(sampler->work.slice_passes, cost);
    }
}

static void measure_passes(struct sampler *sampler, const struct unit_costs *costs)
{
    const GArray *events = sampler->options.events;
    for (unsigned i = 0; i < events->len; i++) {
        const struct channel *channel = &sampler->channels[i];
        if (!channel->passes)
            continue;
        const GArray *counts = passes_take(channel->passes);
        const uint64_t each_ns = pass_ns(ARRAY_AT(struct event_spec, events, i), costs);
        charge_event(sampler, i, ARRAY_AT(uint64_t, counts, 0), counts->len,
                     (struct cost){ .count = 1, .time_ns = each_ns });
        if (channel->slice_period)
            note_slice_passes(sampler, channel->set, counts, each_ns);
    }
}

static bool has_counted_passes(const struct sampler *sampler, unsigned index)
{
    const struct event_spec *event = ARRAY_AT(struct event_spec, sampler->options.events, index);
    return sampler->channels[index].passes || (event_is_syscall(event) && sampler->counts_calls);
}

uint64_t sampler_hit_ns(const struct sampler *sampler, unsigned event,
                        const struct unit_costs *costs)
{
    const struct event_spec *spec = ARRAY_AT(struct event_spec, sampler->options.events, event);
    if (!event_has_hits(spec))
        return 0;
    return (event_is_syscall(spec) ? costs->syscall_hit_ns : costs->hit_ns) -
           (has_counted_passes(sampler, event) ? pass_ns(spec, costs) : 0);
}

static void measure_hits(struct sampler *sampler, const struct unit_costs *costs,
                         const struct batch *batch)
{
    const GArray *events = sampler->options.events, *cpus = sampler->cpus;
    const size_t cpu_count = (size_t)ARRAY_AT(struct cpu_rings, cpus, cpus->len - 1)->cpu + 1;
    g_autofree uint64_t *hits = NULL; /* By event and CPU. Most captures never need it. */
    for (; sampler->seen_samples < batch->samples->len; sampler->seen_samples++) {
        const struct sample *sample =
            ARRAY_AT(struct sample, batch->samples, sampler->seen_samples);
        if (sample->period <= 1 || sample->cpu >= cpu_count ||
            !event_has_hits(ARRAY_AT(struct event_spec, events, sample->event)))
            continue;
        hits = hits ? hits : g_new0(uint64_t, events->len * cpu_count);
        hits[sample->event * cpu_count + sample->cpu] += sample->period - 1;
    }
    for (unsigned event = 0; hits && event < events->len; event++) {
        if (event_has_hits(ARRAY_AT(struct event_spec, events, event)))
            charge_event(sampler, event, &hits[event * cpu_count], cpu_count,
                         (struct cost){ .count = !has_counted_passes(sampler, event),
                                        .time_ns = sampler_hit_ns(sampler, event, costs) });
    }
}

/* Each rationed event pays its part of the samples' cost. Thinning can save the rest. */
static void charge_samples(struct sampler *sampler, uint64_t samples, uint64_t cost_ns)
{
    const uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    const double kept = exp(-(double)(now_ns - sampler->measured_ns) / NS_PER_SECOND);
    sampler->measured_ns = now_ns;
    for (unsigned i = 0; i < sampler->options.events->len; i++) {
        struct channel *channel = &sampler->channels[i];
        const uint64_t pushed =
            capture_take_pushed(sampler->options.capture, sampler_sample_source(sampler, channel));
        channel->asked_hz = kept * channel->asked_hz + (double)(pushed * channel->thinning);
        const uint64_t own = channel->is_rationed ? MIN(pushed, samples) : 0;
        const uint64_t own_ns =
            own ? (uint64_t)((double)cost_ns * (double)own / (double)samples) : 0;
        sampler->work.events[i].samples += own;
        sampler->work.events[i].kernel_ns += own_ns;
        samples -= own;
        cost_ns -= own_ns;
    }
    sampler->work.samples += samples;
    sampler->work.sampling_ns += cost_ns;
}

struct sampler_work sampler_measure_work(struct sampler *sampler, const struct unit_costs *costs)
{
    uint64_t new_samples = 0, most_samples = 0, most_records = 0, most_switches = 0;
    for (unsigned i = 0; i < sampler->cpus->len; i++) {
        uint64_t samples = sampler->counts[i].sampling.count - sampler->measured[i].sampling.count;
        uint64_t records = sampler->counts[i].sideband.count - sampler->measured[i].sideband.count;
        uint64_t switches = sampler->new_switches[i];
        sampler->new_switches[i] = 0;
        sampler->counts[i].sideband.count += switches;
        sampler->measured[i] = sampler->counts[i];
        new_samples += samples;
        sampler->work.sideband_records += records;
        sampler->work.switches += switches;
        most_switches = MAX(most_switches, switches);
        most_samples = MAX(most_samples, samples);
        most_records = MAX(most_records, records);
    }
    const struct batch *batch = capture_open_batch(sampler->options.capture);
    measure_hits(sampler, costs, batch);
    measure_passes(sampler, costs);
    sampler->samples += new_samples;
    /* Pricing walks stacks, which is too dear for each wake-up. */
    if (sampler->work.sample_ns == 0 ||
        (batch->samples->len > 0 && sampler->samples >= sampler->next_priced)) {
        sampler->work.sample_ns = mean_sample_cost_ns(sampler, costs, batch);
        sampler->next_priced = sampler->samples + MIN(sampler->samples + 1, SAMPLES_PER_PRICING);
    }
    charge_samples(sampler, new_samples, most_samples * sampler->work.sample_ns);
    sampler->work.sideband_ns += most_records * costs->sideband_ns;
    sampler->work.switch_ns += most_switches * costs->sideband_ns;
    return sampler->work;
}

/* One timer on each CPU rotates all its events, so the count is the largest and not the sum. */
static void account_multiplexing(struct sampler *sampler, struct batch *batch)
{
    for (unsigned i = 0; i < sampler->options.events->len; i++) {
        struct channel *channel = &sampler->channels[i];
        struct event_times times = multiplexing_times(channel->times);
        channel->times = (struct event_times){ 0 };
        ARRAY_AT(struct batch_event, batch->events, i)->enabled_ns = times.enabled_ns;
        ARRAY_AT(struct batch_event, batch->events, i)->running_ns = times.running_ns;
        for (unsigned row = 0; channel->running_ns && row < sampler->cpus->len; row++) {
            uint64_t count =
                multiplexing_rotations(times, channel->running_ns[row], sampler->turn_ns);
            channel->running_ns[row] = 0;
            struct cost *cost = &sampler->counts[row].multiplexing;
            cost->count = MAX(cost->count, count);
        }
    }
}

static void account_thinning(struct sampler *sampler, struct batch *batch)
{
    for (unsigned i = 0; i < sampler->options.events->len; i++) {
        struct channel *channel = &sampler->channels[i];
        ARRAY_AT(struct batch_event, batch->events, i)->thinning =
            channel->most_thinning > 1 ? channel->most_thinning : 0;
        channel->most_thinning = channel->thinning;
    }
}

void sampler_account(struct sampler *sampler, const struct unit_costs *costs, struct batch *batch)
{
    ARRAY_FOREACH (struct target, target, sampler->targets)
        attachment_tally(target->attachment);
    attachment_tally(sampler->output_attachment);
    if (sampler->options.features.loss_counters)
        account_losses(sampler, batch);
    sampler->lost_samples = batch->stats.lost.records > 0;
    apportion_losses(sampler, batch);
    batch->stats.major_faults = take_tally(&sampler->extra[MAJOR_FAULTS]);
    batch->stats.minor_faults = take_tally(&sampler->extra[MINOR_FAULTS]);

    account_multiplexing(sampler, batch);
    account_thinning(sampler, batch);
    g_array_append_vals(batch->sockets, sampler->sockets->data, sampler->sockets->len);

    measure_hits(sampler, costs, batch);
    sampler->seen_samples = 0;
    sampler_measure_work(sampler, costs);
    g_array_set_size(sampler->work.slice_passes, 0);
    uint64_t sample_ns = mean_sample_cost_ns(sampler, costs, batch);
    for (unsigned i = 0; i < sampler->cpus->len; i++) {
        struct cpu_cost cost = sampler->counts[i];
        cost.cpu = (uint32_t)ARRAY_AT(struct cpu_rings, sampler->cpus, i)->cpu;
        cost.sampling.time_ns = cost.sampling.count * sample_ns;
        cost.multiplexing.time_ns = cost.multiplexing.count * costs->interrupt_sample_ns;
        cost.sideband.time_ns = cost.sideband.count * costs->sideband_ns;
        g_array_append_val(batch->cpu_costs, cost);
        sampler->counts[i] = sampler->measured[i] = (struct cpu_cost){ 0 };
    }
}
