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
    const bool interrupts = event_is_clock(attr) || event_is_hardware(attr);
    return (interrupts ? costs->interrupt_sample_ns : costs->inline_sample_ns) +
           (attr->sample_stack_user ? costs->stack_copy_ns : 0);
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

struct sampler_work sampler_measure_work(struct sampler *sampler)
{
    const struct unit_costs *costs = sampler->options.costs;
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
    sampler_measure_hits(sampler, batch);
    sampler_measure_passes(sampler);
    sampler_measure_switches(sampler);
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

void sampler_account(struct sampler *sampler, struct batch *batch)
{
    const struct unit_costs *costs = sampler->options.costs;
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

    sampler_measure_hits(sampler, batch);
    sampler->seen_samples = 0;
    sampler_measure_work(sampler);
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
