/* Changes a sampler's events as they run: thins, pauses and restarts them. */
#include "agent/sampler_state.h"
#include "common/base/program.h"

#include <sys/ioctl.h>

enum {
    /* Each CPU's unfinished period is lost as a slice ends. At this one, samples add little cost.
     */
    MAX_SLICED_PERIOD = 64,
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
        period = MIN(period, MAX_SLICED_PERIOD);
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

/* Returns the leader. */
static struct channel *mark_paused(struct sampler *sampler, unsigned event, bool is_paused)
{
    struct channel *leader =
        event == SAMPLER_SIDEBAND ? &sampler->extra[SIDEBAND] : &sampler->channels[event];
    leader->is_paused = is_paused;
    for (struct channel *next = leader + 1; next < sampler->extra && next->is_member; next++)
        next->is_paused = is_paused;
    return leader;
}

void sampler_pause(struct sampler *sampler, unsigned event)
{
    /* Disabled first, so that all stop at once: closing a tracepoint waits for the other CPUs. */
    control_channel(sampler, mark_paused(sampler, event, true), PERF_EVENT_IOC_DISABLE, NULL);
    ARRAY_FOREACH (struct target, target, sampler->targets)
        attachment_close_paused(target->attachment);
}

void sampler_set_sliced(struct sampler *sampler, unsigned event, bool is_sliced)
{
    const GArray *events = sampler->options.events;
    for (unsigned i = event; i == event || (i < events->len && sampler->channels[i].is_member);
         i++) {
        sampler->channels[i].is_sliced = is_sliced;
        thin_channel(sampler, &sampler->channels[i], ARRAY_AT(struct event_spec, events, i),
                     MAX(sampler->thinning, 1));
    }
}

bool sampler_resume(struct sampler *sampler, unsigned event, GError **error)
{
    const struct channel *leader = mark_paused(sampler, event, false);
    ARRAY_FOREACH (struct target, target, sampler->targets) {
        if (!attachment_open_resumed(target->attachment, sampler->cpus, sampler->options.capture,
                                     error)) {
            sampler_pause(sampler, event);
            return false;
        }
    }
    if (sampler->is_enabled)
        control_channel(sampler, leader, PERF_EVENT_IOC_ENABLE, NULL);
    return true;
}

void sampler_revive(struct sampler *sampler, const struct batch *batch)
{
    if (sampler->options.pid) /* Its children's copies would go with the event. */
        return;
    for (unsigned i = 0, leader = 0; i < sampler->options.events->len; i++) {
        const struct channel *channel = &sampler->channels[i];
        leader = channel->is_member ? leader : i;
        if (channel->attr.type != PERF_TYPE_TRACEPOINT || channel->is_paused ||
            ARRAY_AT(struct batch_event, batch->events, i)->throttles == 0)
            continue;
        g_autoptr(GError) error = NULL;
        sampler_pause(sampler, leader);
        if (!sampler_resume(sampler, leader, &error)) {
            program_log("cannot restart %s after it was throttled: %s", channel->name,
                        error->message);
            mark_paused(sampler, leader, false); /* A change of CPUs or cgroups then opens it. */
        }
    }
}
