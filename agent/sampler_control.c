/* Changes a sampler's events as they run: thins, pauses and restarts them. */
#include "agent/sampler_state.h"
#include "common/base/program.h"

#include <sys/ioctl.h>

/* Each CPU's unfinished period is lost as a slice ends, so a slice must hold many. */
enum {
    SAMPLES_PER_SLICE = 32,
    MAX_SLICED_PERIOD = 64, /* At this one, samples add little cost. */
};

static void control_channel(struct sampler *sampler, const struct channel *channel,
                            unsigned long request, const void *argument)
{
    ARRAY_FOREACH (struct target, target, sampler->targets)
        attachment_control(target->attachment, channel, request, argument);
}

static void thin_channel(struct sampler *sampler, struct channel *channel,
                         const struct event_spec *event, uint64_t factor)
{
    const struct perf_event_attr *asked = &event->attr;
    struct perf_event_attr *attr = &channel->attr; /* Later attachments open with it. */
    factor = MIN(factor, max_thinning_of(asked));
    if (asked->freq && !event_is_clock(asked)) { /* The kernel steers it, and says each period. */
        attr->sample_freq = asked->sample_freq / factor;
        control_channel(sampler, channel, PERF_EVENT_IOC_PERIOD, &attr->sample_freq);
        return;
    }
    /* The kernel makes a clock's frequency a period, and its samples do not follow a change. */
    uint64_t period = asked->freq ? NS_PER_SECOND / asked->sample_freq : asked->sample_period;
    period *= factor;
    if (channel->is_sliced && event_has_hits(event))
        period = MIN(period, MAX((uint64_t)channel->slice_hits / SAMPLES_PER_SLICE, 1));
    if (!attr->freq && attr->sample_period == period)
        return; /* Setting it starts the period anew, which loses the part that has passed. */
    const bool leaves_one = !attr->freq && attr->sample_period == 1;
    attr->freq = false;
    attr->sample_period = period;
    capture_set_period(sampler->options.capture, sampler_sample_source(sampler, channel),
                       attr->sample_period, clock_now_ns(CLOCK_MONOTONIC));
    /*
     * A running software event that leaves period 1 overflows twice at its next hit. The kernel may
     * throttle it for that, and does not always start a tracepoint again.
     */
    const bool restarts = leaves_one && sampler->is_enabled;
    if (restarts)
        control_channel(sampler, channel, PERF_EVENT_IOC_DISABLE, NULL);
    control_channel(sampler, channel, PERF_EVENT_IOC_PERIOD, &attr->sample_period);
    if (restarts)
        control_channel(sampler, channel, PERF_EVENT_IOC_ENABLE, NULL);
}

void sampler_thin(struct sampler *sampler, uint64_t factor)
{
    GArray *events = sampler->options.events;
    for (unsigned i = 0; i < events->len; i++)
        thin_channel(sampler, &sampler->channels[i], ARRAY_AT(struct event_spec, events, i),
                     factor);
    sampler->thinning = factor;
    sampler->most_thinning = MAX(sampler->most_thinning, factor);
}

uint64_t sampler_max_thinning(const struct sampler *sampler)
{
    uint64_t most = 1;
    ARRAY_FOREACH (const struct event_spec, event, sampler->options.events)
        most = MAX(most, max_thinning_of(&event->attr));
    return most;
}

unsigned sampler_set_of(const struct sampler *sampler, unsigned event)
{
    return sampler->channels[event].set;
}

static struct channel *end_of_channels(const struct sampler *sampler)
{
    return sampler->extra + EXTRA_CHANNELS;
}

static void mark_paused(struct sampler *sampler, unsigned set, bool is_paused)
{
    for (struct channel *channel = sampler->channels; channel < end_of_channels(sampler);
         channel++) {
        if (channel->set == set)
            channel->is_paused = is_paused;
    }
}

static void control_leaders(struct sampler *sampler, unsigned set, unsigned long request)
{
    for (struct channel *channel = sampler->channels; channel < end_of_channels(sampler);
         channel++) {
        if (channel->set == set && !channel->is_member)
            control_channel(sampler, channel, request, NULL);
    }
}

static void close_channel(struct sampler *sampler, struct channel *channel)
{
    passes_enable(channel->passes, false);
    struct hit_count count = { 0 };
    ARRAY_FOREACH (struct target, target, sampler->targets)
        attachment_close(target->attachment, channel, &count);
    if (count.events == 0)
        return;
    const double hits =
        MIN((double)count.hits / (double)count.events, SAMPLES_PER_SLICE * MAX_SLICED_PERIOD);
    channel->slice_hits = channel->slice_hits > 0 ? (channel->slice_hits + hits) / 2 : hits;
}

void sampler_pause(struct sampler *sampler, unsigned set)
{
    mark_paused(sampler, set, true);
    /* Disabled first, so that all stop at once: closing a tracepoint waits for the other CPUs. */
    control_leaders(sampler, set, PERF_EVENT_IOC_DISABLE);
    /* Backwards, so that the first system call counts the passes until the last has gone. */
    for (size_t i = (size_t)(end_of_channels(sampler) - sampler->channels); i-- > 0;) {
        if (sampler->channels[i].set == set)
            close_channel(sampler, &sampler->channels[i]);
    }
}

static void renew_periods(struct sampler *sampler, unsigned set)
{
    const GArray *events = sampler->options.events;
    for (unsigned i = 0; i < events->len; i++) {
        if (sampler->channels[i].set == set)
            thin_channel(sampler, &sampler->channels[i], ARRAY_AT(struct event_spec, events, i),
                         MAX(sampler->thinning, 1));
    }
}

void sampler_set_sliced(struct sampler *sampler, unsigned set, bool is_sliced)
{
    for (struct channel *channel = sampler->channels; channel < sampler->extra; channel++) {
        if (channel->set == set)
            channel->is_sliced = is_sliced;
    }
    renew_periods(sampler, set);
}

bool sampler_resume(struct sampler *sampler, unsigned set, GError **error)
{
    mark_paused(sampler, set, false);
    for (struct channel *channel = sampler->channels; channel < sampler->extra; channel++) {
        if (channel->set == set)
            passes_enable(channel->passes, true);
    }
    if (set != SAMPLER_SIDEBAND && sampler->channels[set].is_sliced)
        renew_periods(sampler, set);
    ARRAY_FOREACH (struct target, target, sampler->targets) {
        if (!attachment_open_resumed(target->attachment, sampler->cpus, sampler->options.capture,
                                     error)) {
            sampler_pause(sampler, set);
            return false;
        }
    }
    if (sampler->is_enabled)
        control_leaders(sampler, set, PERF_EVENT_IOC_ENABLE);
    return true;
}

void sampler_revive(struct sampler *sampler, const struct batch *batch)
{
    if (sampler->options.pid) /* Its children's copies would go with the event. */
        return;
    for (unsigned i = 0; i < sampler->options.events->len; i++) {
        struct channel *channel = &sampler->channels[i];
        const bool was_throttled = channel->attr.type == PERF_TYPE_TRACEPOINT &&
                                   ARRAY_AT(struct batch_event, batch->events, i)->throttles > 0;
        if (channel->is_paused || !(was_throttled || channel->is_stopped))
            continue;
        g_autoptr(GError) error = NULL;
        sampler_pause(sampler, channel->set);
        const bool is_running = sampler_resume(sampler, channel->set, &error);
        if (!is_running && !channel->is_stopped)
            program_log("cannot restart %s yet, after it was throttled: %s", channel->name,
                        error->message);
        channel->is_stopped = !is_running;
        mark_paused(sampler, channel->set, false);
    }
}
