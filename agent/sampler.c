/* A sampler's life, and its rings. */
#include "agent/sampler_state.h"
#include "common/base/clock.h"

#include <unistd.h>

enum {
    SIDEBAND_RING_BYTES = 128 << 10,
    MIN_DEFAULT_RING_BYTES = 512 << 10,
    MAX_DEFAULT_RING_BYTES = 4 << 20,
    ALL_DEFAULT_RINGS_BYTES = 64 << 20,
    /* Early, as stacks are copied until the agent has read one and loaded its tables. */
    MAX_WAKEUP_BYTES = 64 << 10,
    /*
     * Where every sample is a copy, as a wake-up costs as much as several. Any later, and a brief
     * program that was deleted is gone before it is read.
     */
    MAX_COPIES_WAKEUP_BYTES = 256 << 10,
    RECORDS_PER_TURN = 64,
};

/* Hits come in bursts, which under a budget begin with period 1 whatever the frequency. */
static bool has_known_rate(const struct sampler_options *options, const struct event_spec *event)
{
    return event->attr.freq && !(options->request->budget > 0 && event_has_hits(event));
}

/* About a second of samples. */
static size_t default_ring_bytes(const struct sampler_options *options, size_t cpu_count)
{
    uint64_t wanted_bytes = 0;
    ARRAY_FOREACH (struct event_spec, event, options->events)
        wanted_bytes += has_known_rate(options, event)
                            ? event->attr.sample_freq *
                                  stack_walk_ring_bytes(walk_of(options, event), options->request)
                            : MAX_DEFAULT_RING_BYTES;
    size_t size_bytes = MIN_DEFAULT_RING_BYTES;
    while (size_bytes < MIN(wanted_bytes, MAX_DEFAULT_RING_BYTES) &&
           2 * size_bytes * cpu_count <= ALL_DEFAULT_RINGS_BYTES)
        size_bytes *= 2;
    return size_bytes;
}

static void cpu_rings_clear(void *pointer)
{
    struct cpu_rings *rings = pointer;
    ring_close(&rings->samples);
    ring_close(&rings->sideband);
}

static size_t wakeup_bytes(const struct sampler_options *options, size_t ring_bytes)
{
    bool only_copies = true;
    ARRAY_FOREACH (const struct event_spec, event, options->events)
        only_copies &= walk_of(options, event) == STACK_WALK_COPY;
    return MIN(ring_bytes / 4, only_copies ? MAX_COPIES_WAKEUP_BYTES : MAX_WAKEUP_BYTES);
}

static bool open_rings_of_size(struct sampler *sampler, GArray *online, size_t size_bytes,
                               GError **error)
{
    g_array_set_size(sampler->cpus, 0);
    ARRAY_FOREACH (int, cpu, online) {
        g_array_set_size(sampler->cpus, sampler->cpus->len + 1);
        struct cpu_rings *rings = ARRAY_AT(struct cpu_rings, sampler->cpus, sampler->cpus->len - 1);
        rings->cpu = *cpu;
        if (!ring_open(&rings->sideband, *cpu, SIDEBAND_RING_BYTES, 1, error) ||
            !ring_open(&rings->samples, *cpu, size_bytes,
                       wakeup_bytes(&sampler->options, size_bytes), error))
            return false;
    }
    return true;
}

static void prepare_accounts(struct sampler *sampler, GArray *online)
{
    sampler->counts = g_new0(struct cpu_cost, online->len);
    sampler->measured = g_new0(struct cpu_cost, online->len);
    sampler->new_switches = g_new0(uint64_t, online->len);
    sampler->turn_ns = kernel_multiplexing_turn_ns();
    for (struct channel *channel = sampler->channels; channel < sampler->extra; channel++) {
        if (channel->attr.read_format & PERF_FORMAT_TOTAL_TIME_RUNNING)
            channel->running_ns = g_new0(uint64_t, online->len);
    }
    ARRAY_FOREACH (int, cpu, online) {
        int socket = kernel_cpu_socket(*cpu);
        const struct cpu_socket row = { (uint32_t)*cpu, (uint32_t)socket };
        if (socket >= 0)
            g_array_append_val(sampler->sockets, row);
    }
}

static bool open_rings(struct sampler *sampler, GError **error)
{
    g_autoptr(GArray) online = kernel_online_cpus(error);
    if (!online)
        return false;
    prepare_accounts(sampler, online);
    size_t page_bytes = (size_t)getpagesize();
    if (sampler->options.request->ring_pages)
        return open_rings_of_size(sampler, online,
                                  sampler->options.request->ring_pages * page_bytes, error);

    /* An unprivileged user may lock little memory. */
    size_t size_bytes = default_ring_bytes(&sampler->options, online->len);
    for (; size_bytes > page_bytes; size_bytes /= 2) {
        if (open_rings_of_size(sampler, online, size_bytes, NULL))
            return true;
    }
    return open_rings_of_size(sampler, online, page_bytes, error);
}

static bool attach_outputs(struct sampler *sampler, GError **error)
{
    sampler->output_attachment =
        attachment_open((struct attachment_target){ .pid = -1 }, (void *)sampler->outputs->data,
                        sampler->outputs->len, sampler->cpus, sampler->options.capture, error);
    return sampler->output_attachment != NULL;
}

static bool attach_all(struct sampler *sampler, GError **error)
{
    return open_rings(sampler, error) && attach_outputs(sampler, error) &&
           sampler_attach_targets(sampler, error);
}

static void detach_all(struct sampler *sampler)
{
    g_array_set_size(sampler->targets, 0);
    g_clear_pointer(&sampler->output_attachment, attachment_free);
    g_array_set_size(sampler->cpus, 0);
    g_array_set_size(sampler->sockets, 0);
    anchor_watch_clear(&sampler->watch);
    sampler->watch = (struct anchor_watch){ .fd = -1 };
    for (struct channel *channel = sampler->channels; channel < sampler->extra; channel++)
        g_clear_pointer(&channel->running_ns, g_free);
    g_clear_pointer(&sampler->counts, g_free);
    g_clear_pointer(&sampler->measured, g_free);
    g_clear_pointer(&sampler->new_switches, g_free);
}

struct sampler *sampler_open(const struct sampler_options *options, GError **error)
{
    AUTO(sampler) sampler = g_new0(struct sampler, 1);
    sampler->options = *options;
    sampler->watch.fd = -1;
    sampler->cpus = ARRAY_NEW(struct cpu_rings);
    g_array_set_clear_func(sampler->cpus, cpu_rings_clear);
    sampler->targets = sampler_targets_new();
    sampler->sockets = ARRAY_NEW(struct cpu_socket);
    sampler->outputs = ARRAY_NEW(struct channel);
    sampler->work.events = g_new0(struct event_work, options->events->len);
    sampler->work.slice_passes = ARRAY_NEW(struct pass_cost);
    sampler_make_channels(sampler);
    sampler_open_passes(sampler);
    sampler_open_switches(sampler);
    return attach_all(sampler, error) ? g_steal_pointer(&sampler) : NULL;
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    detach_all(sampler);
    g_array_unref(sampler->targets);
    g_array_unref(sampler->outputs);
    g_array_unref(sampler->cpus);
    g_array_unref(sampler->sockets);
    g_free(sampler->work.events);
    g_array_unref(sampler->work.slice_passes);
    for (struct channel *channel = sampler->channels; channel <= &sampler->extra[SIDEBAND];
         channel++)
        passes_free(channel->passes);
    passes_free(sampler->switches);
    passes_free(sampler->crossings);
    g_free(sampler->channels);
    g_free(sampler);
}

bool sampler_has_stale_cpus(const struct sampler *sampler)
{
    g_autoptr(GArray) online = sampler->options.pid ? NULL : kernel_online_cpus(NULL);
    if (!online || online->len == 0)
        return false;
    for (unsigned i = 0; i < MIN(online->len, sampler->cpus->len); i++) {
        if (*ARRAY_AT(int, online, i) != ARRAY_AT(struct cpu_rings, sampler->cpus, i)->cpu)
            return true;
    }
    return online->len != sampler->cpus->len;
}

bool sampler_reopen(struct sampler *sampler, GError **error)
{
    detach_all(sampler);
    capture_resync(sampler->options.capture);
    for (struct channel *channel = sampler->channels; channel <= &sampler->extra[SIDEBAND];
         channel++)
        passes_follow_cpus(channel->passes);
    passes_follow_cpus(sampler->switches);
    passes_follow_cpus(sampler->crossings);
    return attach_all(sampler, error);
}

void sampler_enable(struct sampler *sampler, bool enabled)
{
    sampler->is_enabled = enabled;
    for (struct channel *channel = sampler->channels; enabled && channel < sampler->extra;
         channel++)
        channel->opened_ns = clock_now_ns(CLOCK_MONOTONIC);
    if (enabled && sampler->options.starts_at_exec)
        return;
    ARRAY_FOREACH (struct target, target, sampler->targets)
        attachment_enable(target->attachment, enabled);
}

void sampler_add_sample_fds(const struct sampler *sampler, GArray *fds)
{
    ARRAY_FOREACH (struct cpu_rings, rings, sampler->cpus)
        g_array_append_vals(fds, &(struct pollfd){ .fd = rings->samples.fd, .events = POLLIN }, 1);
}

void sampler_add_alarm_fds(const struct sampler *sampler, GArray *fds)
{
    const struct passes *counted[] = { sampler->switches, sampler->extra[SIDEBAND].passes };
    for (size_t i = 0; i < G_N_ELEMENTS(counted); i++) {
        const struct pollfd alarm = { .fd = passes_alarm_fd(counted[i]), .events = POLLIN };
        if (alarm.fd >= 0)
            g_array_append_val(fds, alarm);
    }
}

void sampler_add_sideband_fds(const struct sampler *sampler, GArray *fds)
{
    ARRAY_FOREACH (struct cpu_rings, rings, sampler->cpus)
        g_array_append_vals(fds, &(struct pollfd){ .fd = rings->sideband.fd, .events = POLLIN }, 1);
}

bool sampler_has_sideband(const struct sampler *sampler)
{
    ARRAY_FOREACH (const struct cpu_rings, rings, sampler->cpus) {
        if (ring_unread_bytes(&rings->sideband) > 0)
            return true;
    }
    return false;
}

static void push_record(void *context, const struct perf_event_header *record)
{
    capture_push(context, CAPTURE_SOURCE_BY_ID, record, record->size);
}

static void push_sideband_record(void *context, const struct perf_event_header *record)
{
    if (record->type == PERF_RECORD_LOST)
        capture_resync(context);
    push_record(context, record);
}

void sampler_begin_drain(struct sampler *sampler)
{
    for (unsigned i = 0; i < sampler->cpus->len; i++) {
        const struct ring *ring = &ARRAY_AT(struct cpu_rings, sampler->cpus, i)->samples;
        if (ring_unread_bytes(ring) >= wakeup_bytes(&sampler->options, ring->size_bytes) / 2)
            sampler_stem_flood(sampler, i);
    }
    /* Samples first: the side-band records that explain a sample were written before it. */
    ARRAY_FOREACH (struct cpu_rings, rings, sampler->cpus)
        ring_mark(&rings->samples);
    for (unsigned i = 0; i < sampler->cpus->len; i++) {
        struct ring *ring = &ARRAY_AT(struct cpu_rings, sampler->cpus, i)->sideband;
        ring_mark(ring);
        sampler->counts[i].sideband.count +=
            ring_drain(ring, UINT64_MAX, push_sideband_record, sampler->options.capture);
    }
}

struct turn {
    struct capture *capture;
    uint64_t switches;
};

static void push_sample_record(void *context, const struct perf_event_header *record)
{
    struct turn *turn = context;
    turn->switches +=
        record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE;
    push_record(turn->capture, record);
}

bool sampler_drain_some(struct sampler *sampler)
{
    bool has_more = false;
    for (unsigned i = 0; i < sampler->cpus->len; i++) {
        struct ring *ring = &ARRAY_AT(struct cpu_rings, sampler->cpus, i)->samples;
        struct turn turn = { .capture = sampler->options.capture };
        uint64_t count = ring_drain(ring, RECORDS_PER_TURN, push_sample_record, &turn);
        sampler->counts[i].sampling.count += count - turn.switches;
        sampler->new_switches[i] += turn.switches;
        has_more = has_more || count == RECORDS_PER_TURN;
    }
    return has_more;
}
