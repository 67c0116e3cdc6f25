/* Changes a sampler's events as they run: thins, pauses and restarts them. */
#include "agent/sampler_state.h"
#include "common/base/program.h"

#include <sys/ioctl.h>

/* Samples a second that thinning leaves the events between them. Each keeps at least one. */
#define SPARED_HZ 20.0
#define CATCH_UP_FACTOR 5 /* Enough for a thread that is busy five sixths of the time. */
#define MAX_CATCH_UP_NS (10 * NS_PER_MS)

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
    channel->thinning = factor;
    channel->most_thinning = MAX(channel->most_thinning, factor);
    if (asked->freq && !event_is_clock(asked)) { /* Its periods follow the load. */
        attr->sample_freq = asked->sample_freq / factor;
        if (channel->is_steered)
            sampler_set_timing(sampler, channel, 0);
        else if (channel->slice_ns == 0)
            control_channel(sampler, channel, PERF_EVENT_IOC_PERIOD, &attr->sample_freq);
        return;
    }
    /* The kernel makes a clock's frequency a period, and its samples do not follow a change. */
    uint64_t period = asked->freq ? NS_PER_SECOND / asked->sample_freq : asked->sample_period;
    period *= factor;
    if (!attr->freq && attr->sample_period == period)
        return; /* Setting it starts the period anew, which loses the part that has passed. */
    const bool leaves_one = !attr->freq && attr->sample_period == 1;
    attr->freq = false;
    attr->sample_period = period;
    if (channel->slice_ns > 0)
        return;
    capture_set_period(sampler->options.capture, sampler_sample_source(sampler, channel),
                       attr->sample_period, clock_now_ns(CLOCK_MONOTONIC));
    /*
     * A running software event that leaves period 1 overflows twice at its next hit. The kernel may
     * throttle it for that, and does not always start a tracepoint again.
     */
    const bool restarts = leaves_one && sampler->is_enabled;
    if (restarts)
        control_channel(sampler, channel, PERF_EVENT_IOC_DISABLE, NULL);
    ARRAY_FOREACH (struct target, target, sampler->targets)
        attachment_set_period(target->attachment, channel);
    if (restarts)
        control_channel(sampler, channel, PERF_EVENT_IOC_ENABLE, NULL);
}

/* A rare event costs nothing, and with a long period it would never finish one. */
static uint64_t fair_thinning(const struct sampler *sampler, unsigned index)
{
    const GArray *events = sampler->options.events;
    const double spared_hz = MAX(SPARED_HZ / events->len, 1);
    const double most =
        MIN(sampler->channels[index].asked_hz / spared_hz, (double)sampler->thinning);
    return CLAMP((uint64_t)most, 1,
                 max_thinning_of(&ARRAY_AT(struct event_spec, events, index)->attr));
}

void sampler_thin(struct sampler *sampler, uint64_t factor)
{
    const bool is_new = factor != sampler->thinning;
    sampler->thinning = factor;
    GArray *events = sampler->options.events;
    for (unsigned i = 0; i < events->len; i++) {
        struct channel *channel = &sampler->channels[i];
        const uint64_t fair = fair_thinning(sampler, i);
        const bool has_grown = fair >= MIN(2 * channel->thinning, factor);
        if (fair != channel->thinning && (is_new || has_grown))
            thin_channel(sampler, channel, ARRAY_AT(struct event_spec, events, i), fair);
    }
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

/* The channels of a set that lie in a range. */
struct choice {
    unsigned set;
    struct channel *first, *end;
};

#define CHOSEN_FOREACH(channel, choice)                                                            \
    for (struct channel *channel = (choice).first; channel < (choice).end; channel++)              \
        if (channel->set == (choice).set)

static struct choice whole_set(const struct sampler *sampler, unsigned set)
{
    return (struct choice){ set, sampler->channels, sampler->extra + EXTRA_CHANNELS };
}

static void mark_paused(struct choice choice, bool is_paused)
{
    CHOSEN_FOREACH (channel, choice)
        channel->is_paused = is_paused;
}

static void control_leaders(struct sampler *sampler, struct choice choice, unsigned long request)
{
    CHOSEN_FOREACH (channel, choice) {
        if (!channel->is_member)
            control_channel(sampler, channel, request, NULL);
    }
}

static void close_channel(struct sampler *sampler, struct channel *channel, uint64_t stopped_ns)
{
    passes_enable(channel->passes, false);
    uint64_t hits = 0;
    ARRAY_FOREACH (struct target, target, sampler->targets)
        hits += attachment_close(target->attachment, channel);
    if (hits == 0) /* It fell between two bursts. */
        return;
    ARRAY_FOREACH (struct target, target, sampler->targets)
        attachment_note_paces(target->attachment, channel, stopped_ns);
}

static void close_chosen(struct sampler *sampler, struct choice choice)
{
    mark_paused(choice, true);
    /* Disabled first, so that all stop at once: closing a tracepoint waits for the other CPUs. */
    control_leaders(sampler, choice, PERF_EVENT_IOC_DISABLE);
    const uint64_t stopped_ns = clock_now_ns(CLOCK_MONOTONIC);
    /* Backwards, so that the first system call counts the passes until the last has gone. */
    for (size_t i = (size_t)(choice.end - choice.first); i-- > 0;) {
        if (choice.first[i].set == choice.set)
            close_channel(sampler, &choice.first[i], stopped_ns);
    }
}

/* Work that waited for this CPU while the agent opened the events would count many times over. */
static void let_others_catch_up(uint64_t held_up_ns)
{
    g_usleep(MIN(CATCH_UP_FACTOR * held_up_ns, MAX_CATCH_UP_NS) / NS_PER_US);
}

static bool open_chosen(struct sampler *sampler, struct choice choice, bool is_scaled,
                        GError **error)
{
    const uint64_t before_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
    mark_paused(choice, false);
    CHOSEN_FOREACH (channel, choice)
        passes_enable(channel->passes, true);
    ARRAY_FOREACH (struct target, target, sampler->targets) {
        if (!attachment_open_resumed(target->attachment, sampler->cpus, sampler->options.capture,
                                     error)) {
            close_chosen(sampler, choice);
            return false;
        }
    }
    if (is_scaled)
        let_others_catch_up(clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns);
    const uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    CHOSEN_FOREACH (channel, choice)
        channel->opened_ns = now_ns;
    if (sampler->is_enabled)
        control_leaders(sampler, choice, PERF_EVENT_IOC_ENABLE);
    return true;
}

void sampler_pause(struct sampler *sampler, unsigned set)
{
    close_chosen(sampler, whole_set(sampler, set));
    sampler_count_switches(sampler);
}

static bool has_period_in_slices(const struct event_spec *event)
{
    return !event->is_off_cpu;
}

void sampler_set_rationed(struct sampler *sampler, unsigned set, bool is_rationed)
{
    struct channel *channel = sampler->channels;
    ARRAY_FOREACH (const struct event_spec, event, sampler->options.events) {
        if (channel->set == set)
            channel->is_rationed = is_rationed && has_period_in_slices(event);
        channel++;
    }
}

bool sampler_resume(struct sampler *sampler, unsigned set, double slice_ns, GError **error)
{
    struct channel *channel = sampler->channels;
    ARRAY_FOREACH (const struct event_spec, event, sampler->options.events) {
        if (channel->set == set && has_period_in_slices(event)) {
            const bool has_own = slice_ns > 0 || channel->attr.freq;
            sampler_set_timing(sampler, channel, slice_ns);
            capture_set_period(sampler->options.capture, sampler_sample_source(sampler, channel),
                               has_own ? 0 : channel->attr.sample_period,
                               clock_now_ns(CLOCK_MONOTONIC));
        }
        channel++;
    }
    /* First, or the slice would begin without them. */
    mark_paused(whole_set(sampler, set), false);
    sampler_count_switches(sampler);
    const bool has_resumed = open_chosen(sampler, whole_set(sampler, set),
                                         slice_ns > 0 && set != SAMPLER_SIDEBAND, error);
    sampler_count_switches(sampler);
    return has_resumed;
}

void sampler_stem_flood(struct sampler *sampler, unsigned cpu_row)
{
    if (!sampler->is_enabled)
        return;
    ARRAY_FOREACH (struct target, target, sampler->targets)
        attachment_stem_floods(target->attachment, cpu_row, sampler->cpus,
                               sampler->options.capture);
}

void sampler_steer(struct sampler *sampler)
{
    bool is_needed = false;
    for (const struct channel *channel = sampler->channels; channel < sampler->extra; channel++)
        is_needed |= channel->is_steered && !channel->is_paused;
    if (!is_needed || !sampler->is_enabled)
        return;
    ARRAY_FOREACH (struct target, target, sampler->targets)
        attachment_steer(target->attachment, sampler->cpus, sampler->options.capture);
}

static void revive_group(struct sampler *sampler, struct choice group)
{
    g_autoptr(GError) error = NULL;
    close_chosen(sampler, group);
    const bool is_running = open_chosen(sampler, group, false, &error);
    if (!is_running && !group.first->is_stopped)
        program_log("cannot restart %s yet, after it was throttled: %s", group.first->name,
                    error->message);
    group.first->is_stopped = !is_running;
    mark_paused(group, false);
}

void sampler_revive(struct sampler *sampler, const struct batch *batch)
{
    if (sampler->options.pid) /* Its children's copies would go with the event. */
        return;
    for (struct channel *leader = sampler->channels, *end = leader; leader < sampler->extra;
         leader = end) {
        bool is_stopped = leader->is_stopped;
        for (; end == leader || (end < sampler->extra && end->is_member); end++)
            is_stopped |=
                end->attr.type == PERF_TYPE_TRACEPOINT &&
                ARRAY_AT(struct batch_event, batch->events, end - sampler->channels)->throttles > 0;
        if (is_stopped && !leader->is_paused)
            revive_group(sampler, (struct choice){ leader->set, leader, end });
    }
}
