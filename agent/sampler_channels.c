/* The attributes of each event that a sampler opens. */
#include "agent/sampler_state.h"

#include <time.h>

enum {
    /* In a slice. The kernel would throttle shorter ones. */
    MIN_TIME_PERIOD_NS = 50000,
    MIN_HARDWARE_PERIOD = 10000,
};

static uint64_t least_period(const struct event_spec *event)
{
    if (event_is_hardware(&event->attr))
        return MIN_HARDWARE_PERIOD;
    return event_has_hits(event) ? 1 : MIN_TIME_PERIOD_NS;
}

/* Only hardware counters run short, but a group takes its turns as one. */
static bool may_be_multiplexed(GArray *events, const struct event_spec *event)
{
    ARRAY_FOREACH (struct event_spec, other, events) {
        if (event_is_hardware(&other->attr) &&
            (other == event || (event->group && other->group == event->group)))
            return true;
    }
    return false;
}

/*
 * A clock that was paused with its group would see only slices, and the cost of tracing in them. An
 * event that is steered would restart the others. Without a hardware counter, they all run at the
 * same times whether they are a group or not.
 */
static bool is_kept_in_group(const struct sampler_options *options, const struct event_spec *event)
{
    if (options->request->budget == 0 || may_be_multiplexed(options->events, event))
        return true;
    ARRAY_FOREACH (struct event_spec, other, options->events) {
        if (other->group == event->group && (event_is_clock(&other->attr) || other->attr.freq))
            return false;
    }
    return true;
}

static struct perf_event_attr base_attr(const struct sampler_options *options,
                                        struct perf_event_attr attr)
{
    attr.disabled = true;
    attr.inherit = options->pid != 0;
    attr.enable_on_exec = options->starts_at_exec;
    attr.exclude_kernel |= !options->features.kernel_samples;
    attr.exclude_callchain_kernel = attr.exclude_kernel;
    attr.use_clockid = true;
    attr.clockid = CLOCK_MONOTONIC;
    attr.sample_id_all = true;
    attr.sample_type |= PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                        (options->features.cgroup_ids ? PERF_SAMPLE_CGROUP : 0);
    attr.read_format = options->features.loss_counters ? PERF_FORMAT_LOST : 0;
    return attr;
}

/* NULL if the event's samples are to keep no fields. */
static struct trace_format *open_trace_format(enum trace_detail detail,
                                              const struct event_spec *event)
{
    const struct trace_format_options options = {
        .is_big_endian = G_BYTE_ORDER == G_BIG_ENDIAN,
        .long_bytes = sizeof(long),
        .hides_kernel_addresses = detail != TRACE_WHOLE,
        .is_rationed = detail != TRACE_WHOLE,
    };
    return event->trace_format && detail != TRACE_NONE
               ? trace_format_new(event->trace_format, &options)
               : NULL;
}

static struct channel sample_channel(const struct sampler_options *options,
                                     const struct event_spec *event)
{
    struct perf_event_attr attr = base_attr(options, event->attr);
    bool is_member = event_is_member(event) && is_kept_in_group(options, event);
    if (is_member) /* It runs whenever its leader does. */
        attr.disabled = attr.enable_on_exec = false;
    if (may_be_multiplexed(options->events, event))
        attr.read_format |= PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    if (options->request->weights)
        attr.sample_type |= PERF_SAMPLE_WEIGHT;
    attr.exclude_idle = event_is_clock(&attr);
    attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_CPU;
    stack_walk_apply(walk_of(options, event), options->request, &attr);
    /* Asked for the period, the kernel samples every software event, whatever the fixed period. */
    if (attr.freq)
        attr.sample_type |= PERF_SAMPLE_PERIOD;
    if (options->request->data_addresses)
        attr.sample_type |= PERF_SAMPLE_ADDR;
    struct trace_format *format = open_trace_format(options->request->trace_detail, event);
    if (format)
        attr.sample_type |= PERF_SAMPLE_RAW;

    const struct batch_event row = {
        .name = event->name,
        .group = event->group,
        .unit = event_is_clock(&attr) || event->is_off_cpu ? "nanoseconds" : "",
        .frequency_hz = attr.freq ? attr.sample_freq : 0,
        .fixed_period = attr.freq ? 0 : attr.sample_period,
    };
    uint32_t source =
        capture_add_source(options->capture, &attr, capture_add_event(options->capture, &row));
    capture_set_trace_format(options->capture, source, format);
    return (struct channel){ .name = event->name,
                             .role = CHANNEL_SAMPLES,
                             .attr = attr,
                             .source = source,
                             .thinning = 1,
                             .most_thinning = 1,
                             .least_period = least_period(event),
                             .is_member = is_member,
                             .is_most_precise = event->is_most_precise };
}

static struct channel counter_channel(const struct sampler_options *options, uint64_t config)
{
    const struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE, .config = config };
    return (struct channel){ .name = "fault counters",
                             .role = CHANNEL_COUNTER,
                             .attr = base_attr(options, attr) };
}

static struct channel sideband_channel(const struct sampler_options *options)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .mmap = true,
        .mmap2 = true,
        .comm = true,
        .comm_exec = true,
        .ksymbol = true,
        .task = true,
        .namespaces = options->features.namespace_records,
        .cgroup = options->features.cgroup_ids,
    };
    attr = base_attr(options, attr);
    uint32_t source = capture_add_source(options->capture, &attr, EVENT_NONE);
    return (struct channel){
        .name = "perf events", .role = CHANNEL_SIDEBAND, .attr = attr, .source = source
    };
}

/* One event on each CPU, always on, takes what the program writes for any target of a channel. */
static void add_output(struct sampler *sampler, struct channel *channel)
{
    const struct sampler_options *options = &sampler->options;
    struct perf_event_attr attr =
        base_attr(options, (struct perf_event_attr){
                               .type = PERF_TYPE_SOFTWARE,
                               .config = PERF_COUNT_SW_BPF_OUTPUT,
                               .sample_period = 1,
                               .sample_type = PERF_SAMPLE_CPU | PERF_SAMPLE_RAW,
                           });
    attr.disabled = attr.inherit = attr.enable_on_exec = false;
    channel->unwinder = options->unwinder;
    channel->program = sampler->outputs->len;
    const struct channel output = {
        .name = channel->name,
        .role = CHANNEL_SAMPLES,
        .attr = attr,
        .source =
            capture_add_source(options->capture, &attr, (uint32_t)(channel - sampler->channels)),
        .unwinder = channel->unwinder,
        .program = channel->program,
    };
    capture_set_unwinder(options->capture, output.source, kernel_unwinder_peer(options->unwinder));
    g_array_append_val(sampler->outputs, output);
}

static void join_sets(struct sampler *sampler)
{
    const GArray *events = sampler->options.events;
    unsigned calls = UINT_MAX;
    for (unsigned leader = 0, end = 0; leader < events->len; leader = end) {
        bool has_call = false;
        for (; end == leader || (end < events->len && sampler->channels[end].is_member); end++)
            has_call |= event_is_syscall(ARRAY_AT(struct event_spec, events, end));
        calls = has_call ? MIN(calls, leader) : calls;
        for (unsigned i = leader; i < end; i++)
            sampler->channels[i].set = has_call ? calls : leader;
    }
    for (unsigned i = 0; i < events->len; i++)
        sampler->channels[sampler->channels[i].set].stays_confined |=
            event_follows_switches(ARRAY_AT(struct event_spec, events, i));
    for (unsigned i = 0; i < events->len; i++)
        sampler->channels[i].stays_confined =
            sampler->channels[sampler->channels[i].set].stays_confined;
    for (unsigned i = events->len; i < events->len + EXTRA_CHANNELS; i++)
        sampler->channels[i].set = i;
    sampler->extra[SIDEBAND].set = SAMPLER_SIDEBAND;
}

/*
 * The kernel's guesses at a software event's period for a frequency are far out, and each sample
 * claims a period that is still to come. A pause would cut that short, and the claim would be
 * priced as a storm. So under a budget the agent steers it, timed as a slice with that frequency.
 */
void sampler_set_timing(const struct sampler *sampler, struct channel *channel, double slice_ns)
{
    const struct perf_event_attr *attr = &channel->attr;
    const bool has_counter = attr->read_format & PERF_FORMAT_TOTAL_TIME_RUNNING; /* Or its group. */
    channel->is_steered = slice_ns == 0 && sampler->options.request->budget > 0 && attr->freq &&
                          !event_is_clock(attr) && !has_counter;
    channel->slice_ns = channel->is_steered
                            ? (double)NS_PER_SECOND * SAMPLES_PER_SLICE / (double)attr->sample_freq
                            : slice_ns;
}

void sampler_make_channels(struct sampler *sampler)
{
    const struct sampler_options *options = &sampler->options;
    sampler->channels = g_new(struct channel, options->events->len + EXTRA_CHANNELS);
    sampler->extra = sampler->channels;
    ARRAY_FOREACH (struct event_spec, event, options->events) {
        *sampler->extra = sample_channel(options, event);
        sampler_set_timing(sampler, sampler->extra, 0);
        if (walk_of(options, event) == STACK_WALK_EBPF)
            add_output(sampler, sampler->extra);
        if (event->is_off_cpu)
            capture_set_off_cpu(options->capture, sampler_sample_source(sampler, sampler->extra));
        sampler->extra++;
    }
    sampler->extra[MAJOR_FAULTS] = counter_channel(options, PERF_COUNT_SW_PAGE_FAULTS_MAJ);
    sampler->extra[MINOR_FAULTS] = counter_channel(options, PERF_COUNT_SW_PAGE_FAULTS_MIN);
    sampler->extra[SIDEBAND] = sideband_channel(options);
    join_sets(sampler);
}
