#include "agent/attachment.h"

#include "agent/clock_skew.h"
#include "agent/events.h"
#include "agent/kernel.h"
#include "common/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define STEERING_NS NS_PER_SECOND
/* From slice to slice. A storm that came back to period 1 would spend its slice on samples. */
#define PACE_KEPT 0.7

enum {
    FLOOD_SAMPLES = 8 * SAMPLES_PER_SLICE,
    STEERING_SAMPLES = 8, /* A low frequency has time for so many between two changes. */
    MAX_DRIFT = 2, /* Of a steered period, as a factor. Each change loses the one that has begun. */
};

struct open_event {
    int fd;      /* -1 while its channel is paused, or if its target is gone. */
    uint64_t id; /* The kernel's, or 0. */
    struct channel *channel;
    unsigned cpu_row;
    double pace;                    /* Its count a nanosecond, when that was last noted. */
    uint32_t period;                /* If it has one of its own. */
    uint64_t paced_ns, paced_count; /* From where its next pace is measured. */
    /* At the last tally. */
    uint64_t count, tallied;
    struct event_times times;
};

static bool connect_unwinder(const struct channel *channel, int cpu, int fd)
{
    if (!channel->unwinder)
        return true;
    if (channel->attr.type == PERF_TYPE_SOFTWARE &&
        channel->attr.config == PERF_COUNT_SW_BPF_OUTPUT)
        return kernel_unwinder_set_output(channel->unwinder, channel->program, cpu, fd);
    return ioctl(fd, PERF_EVENT_IOC_SET_BPF,
                 kernel_unwinder_program_fd(channel->unwinder, channel->program)) == 0;
}

struct attachment {
    int pid;
    int cgroup_fd; /* Or -1. */
    bool is_wide;
    GArray *events; /* struct open_event, channel by channel. */
};

static bool takes(const struct attachment *attachment, const struct open_event *event)
{
    return event->channel->is_wide == attachment->is_wide;
}

/* A period that is unfinished as the slice ends is lost, so one for all would hide the quiet. */
static uint32_t slice_period(const struct open_event *event)
{
    const struct channel *channel = event->channel;
    /* Or no thinning would save the first samples of each burst. */
    const uint64_t least = channel->least_period * (channel->is_steered ? channel->thinning : 1);
    return (uint32_t)MIN(MAX(event->pace * channel->slice_ns / SAMPLES_PER_SLICE, (double)least),
                         INT32_MAX);
}

static bool is_skewed(const struct attachment *attachment, const struct channel *channel)
{
    return event_is_clock(&channel->attr) && attachment->pid < 0 && channel->slice_ns == 0;
}

/* The kernel has made a clock's frequency a period. */
static void set_period(const struct attachment *attachment, const struct open_event *event)
{
    const struct perf_event_attr *attr = &event->channel->attr;
    uint64_t period = attr->freq ? NS_PER_SECOND / attr->sample_freq : attr->sample_period;
    if (is_skewed(attachment, event->channel))
        period = clock_skew_period_ns(period, event->cpu_row);
    ioctl(event->fd, PERF_EVENT_IOC_PERIOD, &period);
}

static int open_channel(const struct attachment *attachment, const struct open_event *event,
                        int cpu, int leader_fd)
{
    struct channel *channel = event->channel;
    bool is_cgroup = attachment->cgroup_fd >= 0;
    for (;; channel->attr.precise_ip--) {
        struct perf_event_attr attr = channel->attr;
        if (channel->slice_ns > 0) {
            attr.freq = false;
            attr.sample_period = slice_period(event);
            attr.sample_type &= ~(uint64_t)PERF_SAMPLE_PERIOD; /* Or every hit is a sample. */
        }
        int fd = kernel_open_member(&attr, is_cgroup ? attachment->cgroup_fd : attachment->pid, cpu,
                                    leader_fd, is_cgroup ? PERF_FLAG_PID_CGROUP : 0);
        if (fd >= 0 || !channel->is_most_precise || channel->attr.precise_ip == 0 ||
            (errno != EOPNOTSUPP && errno != EINVAL))
            return fd;
    }
}

/* The leader's descriptor is that of the last event on this CPU that is no member. */
static bool open_on_cpu(struct attachment *attachment, struct open_event *event, GArray *cpus,
                        int leader_fd, struct capture *capture, GError **error)
{
    struct channel *channel = event->channel;
    const struct cpu_rings *rings = ARRAY_AT(struct cpu_rings, cpus, event->cpu_row);
    if (channel->is_member && leader_fd < 0)
        return true;
    int fd = open_channel(attachment, event, rings->cpu, channel->is_member ? leader_fd : -1);
    if (fd < 0) {
        int cause = errno;
        bool target_gone =
            cause == ESRCH || (attachment->cgroup_fd >= 0 &&
                               faccessat(attachment->cgroup_fd, "cgroup.procs", F_OK, 0) != 0);
        if (!target_gone && channel->is_member && (cause == EINVAL || cause == E2BIG))
            return fail(error, ERROR_USAGE,
                        "cannot add %s to its group, which must fit one PMU's counters at once; "
                        "make the group smaller, or check that the event works alone",
                        channel->name);
        return target_gone ||
               kernel_explain_refusal(&channel->attr, channel->name, attachment->pid, cause, error);
    }
    if (event->id)
        capture_retire_id(capture, event->id, clock_now_ns(CLOCK_MONOTONIC));
    *event = (struct open_event){ .fd = fd,
                                  .channel = channel,
                                  .cpu_row = event->cpu_row,
                                  .pace = event->pace,
                                  .period = slice_period(event),
                                  .paced_ns = clock_now_ns(CLOCK_MONOTONIC) };
    if (channel->role == CHANNEL_COUNTER)
        return true;
    if (is_skewed(attachment, channel))
        set_period(attachment, event);

    const struct ring *ring = channel->role == CHANNEL_SAMPLES ? &rings->samples : &rings->sideband;
    if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0 ||
        ioctl(fd, PERF_EVENT_IOC_ID, &event->id) != 0 || !connect_unwinder(channel, rings->cpu, fd))
        return kernel_explain_refusal(&channel->attr, channel->name, attachment->pid, errno, error);
    capture_add_id(capture, channel->source, event->id);
    if (channel->slice_ns > 0)
        capture_set_own_period(capture, event->id, event->period);
    return true;
}

bool attachment_open_resumed(struct attachment *attachment, GArray *cpus, struct capture *capture,
                             GError **error)
{
    g_autofree int *leader_fds = g_new0(int, cpus->len);
    ARRAY_FOREACH (struct open_event, event, attachment->events) {
        if (event->fd < 0 && !event->channel->is_paused && takes(attachment, event) &&
            !open_on_cpu(attachment, event, cpus, leader_fds[event->cpu_row], capture, error))
            return false;
        if (!event->channel->is_member)
            leader_fds[event->cpu_row] = event->fd;
    }
    return true;
}

struct attachment *attachment_open(struct attachment_target target, struct channel *channels,
                                   size_t channel_count, GArray *cpus, struct capture *capture,
                                   GError **error)
{
    AUTO(attachment) attachment = g_new(struct attachment, 1);
    *attachment =
        (struct attachment){ target.pid, -1, target.is_wide, ARRAY_NEW(struct open_event) };
    if (target.cgroup_folder) {
        attachment->cgroup_fd = open(target.cgroup_folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (attachment->cgroup_fd < 0 && errno == ENOENT)
            return g_steal_pointer(&attachment);
        if (attachment->cgroup_fd < 0) {
            error_set(error, ERROR_PERMISSION,
                      "cannot open cgroup %s: %s; run as root, or with CAP_PERFMON and "
                      "CAP_DAC_READ_SEARCH",
                      target.cgroup_folder, g_strerror(errno));
            return NULL;
        }
    }
    for (size_t i = 0; i < channel_count; i++) {
        for (unsigned row = 0; row < cpus->len; row++) {
            const struct open_event event = { .fd = -1, .channel = &channels[i], .cpu_row = row };
            g_array_append_val(attachment->events, event);
        }
    }
    return attachment_open_resumed(attachment, cpus, capture, error) ? g_steal_pointer(&attachment)
                                                                     : NULL;
}

static void enable_event(const struct attachment *attachment, const struct open_event *event,
                         bool enabled)
{
    if (event->fd >= 0 && !event->channel->is_member && takes(attachment, event))
        ioctl(event->fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void attachment_enable(struct attachment *attachment, bool enabled)
{
    ARRAY_FOREACH (const struct open_event, event, attachment->events)
        enable_event(attachment, event, enabled);
}

/* Returns how its times have grown. */
static struct event_times tally_event(struct open_event *event)
{
    struct channel *channel = event->channel;
    uint64_t values[4] = { 0 }; /* The count, then the two times and the losses if asked for. */
    if (event->fd < 0 || read(event->fd, values, sizeof(values)) <= 0)
        return (struct event_times){ 0 };
    uint64_t lost = values[channel->running_ns ? 3 : 1];
    uint64_t total = channel->role == CHANNEL_COUNTER ? values[0] : lost;
    channel->tally += total - event->tallied;
    event->tallied = total;
    event->count = values[0];
    if (!channel->running_ns)
        return (struct event_times){ 0 };

    struct event_times before = event->times;
    event->times = (struct event_times){ MAX(values[1], before.enabled_ns),
                                         MAX(values[2], before.running_ns) };
    channel->running_ns[event->cpu_row] += event->times.running_ns - before.running_ns;
    return (struct event_times){ event->times.enabled_ns - before.enabled_ns,
                                 event->times.running_ns - before.running_ns };
}

void attachment_tally(struct attachment *attachment)
{
    GArray *events = attachment->events;
    for (unsigned i = 0; i < events->len;) {
        struct channel *channel = ARRAY_AT(struct open_event, events, i)->channel;
        struct event_times times = { 0 };
        for (; i < events->len && ARRAY_AT(struct open_event, events, i)->channel == channel; i++)
            multiplexing_add_cpu(&times, tally_event(ARRAY_AT(struct open_event, events, i)),
                                 attachment->pid >= 0);
        channel->times.enabled_ns += times.enabled_ns;
        channel->times.running_ns += times.running_ns;
    }
}

static void close_event(struct open_event *event)
{
    tally_event(event);
    close(event->fd);
    event->fd = -1;
}

void attachment_disable_moved(struct attachment *attachment)
{
    ARRAY_FOREACH (const struct open_event, event, attachment->events) {
        if (event->fd >= 0 && !takes(attachment, event))
            ioctl(event->fd, PERF_EVENT_IOC_DISABLE, 0);
    }
}

void attachment_close_moved(struct attachment *attachment)
{
    ARRAY_FOREACH (struct open_event, event, attachment->events) {
        if (event->fd < 0 || takes(attachment, event))
            continue;
        close_event(event);
        event->pace = 0; /* It is long out of date when the event comes back. */
    }
}

uint64_t attachment_close(struct attachment *attachment, const struct channel *channel)
{
    uint64_t hits = 0;
    ARRAY_FOREACH (struct open_event, event, attachment->events) {
        if (event->fd < 0 || event->channel != channel)
            continue;
        close_event(event);
        hits += event->count;
    }
    return hits;
}

static uint64_t paced_since_ns(const struct open_event *event)
{
    return MAX(event->paced_ns, event->channel->opened_ns);
}

static uint64_t paced_hits(const struct open_event *event)
{
    return event->count - event->paced_count;
}

static void note_pace(struct open_event *event, uint64_t stopped_ns)
{
    const uint64_t started_ns = paced_since_ns(event);
    event->pace =
        (double)paced_hits(event) / (double)(MAX(stopped_ns, started_ns + 1) - started_ns);
}

void attachment_note_paces(struct attachment *attachment, const struct channel *channel,
                           uint64_t stopped_ns)
{
    ARRAY_FOREACH (struct open_event, event, attachment->events) {
        if (event->channel != channel || !takes(attachment, event))
            continue;
        const double kept = PACE_KEPT * event->pace;
        note_pace(event, stopped_ns);
        event->pace = MAX(event->pace, kept);
    }
}

static const struct channel *leader_of(const struct channel *channel)
{
    while (channel->is_member)
        channel--;
    return channel;
}

/* An open event, and the one that is to take its place. */
struct succession {
    struct open_event *event;
    struct open_event other;
};

static bool open_successors(struct attachment *attachment, const struct open_event *member,
                            GArray *cpus, struct capture *capture, GArray *group)
{
    ARRAY_FOREACH (struct open_event, event, attachment->events) {
        if (event->fd < 0 || event->cpu_row != member->cpu_row ||
            leader_of(event->channel) != leader_of(member->channel))
            continue;
        if (event != member) {
            tally_event(event);
            note_pace(event, clock_now_ns(CLOCK_MONOTONIC));
        }
        struct succession next = { event, *event };
        next.other.fd = -1;
        next.other.id = 0;
        const int leader_fd = group->len ? ARRAY_AT(struct succession, group, 0)->other.fd : -1;
        const bool has_opened =
            open_on_cpu(attachment, &next.other, cpus, leader_fd, capture, NULL);
        if (next.other.fd < 0)
            return false;
        g_array_append_val(group, next);
        if (!has_opened)
            return false;
    }
    return true;
}

/*
 * Gives one CPU's events of a group the periods for their paces. The new ones are opened first, so
 * few hits fall between the two, and the old ones go on if that fails.
 */
static void reopen_group(struct attachment *attachment, const struct open_event *member,
                         GArray *cpus, struct capture *capture)
{
    g_autoptr(GArray) group = ARRAY_NEW(struct succession);
    const bool has_opened = open_successors(attachment, member, cpus, capture, group);
    ARRAY_FOREACH (struct succession, next, group) {
        struct open_event unwanted = next->other;
        if (has_opened) {
            unwanted = *next->event;
            *next->event = next->other;
            enable_event(attachment, &unwanted, false);
            enable_event(attachment, next->event, true);
        }
        next->other = unwanted;
    }
    /* Backwards, or the members would run on as single events. */
    for (unsigned i = group->len; i-- > 0;) {
        struct open_event *unwanted = &ARRAY_AT(struct succession, group, i)->other;
        close_event(unwanted);
        capture_retire_id(capture, unwanted->id, clock_now_ns(CLOCK_MONOTONIC));
    }
}

/* If so, it notes the pace that it is to have. */
static bool is_flooding(struct open_event *event)
{
    tally_event(event);
    if (paced_hits(event) / event->period < FLOOD_SAMPLES)
        return false;
    struct open_event paced = *event;
    note_pace(&paced, clock_now_ns(CLOCK_MONOTONIC));
    if (event->channel->is_steered) {
        /* At the pace of a brief burst, the rest of that burst would not fill one period. */
        paced.pace = MIN(paced.pace, (double)paced_hits(event) / event->channel->slice_ns);
        if (slice_period(&paced) / MAX_DRIFT < event->period)
            return false;
    }
    event->pace = paced.pace;
    return true;
}

void attachment_stem_floods(struct attachment *attachment, unsigned cpu_row, GArray *cpus,
                            struct capture *capture)
{
    ARRAY_FOREACH (struct open_event, event, attachment->events) {
        if (event->cpu_row == cpu_row && event->fd >= 0 && event->channel->slice_ns > 0 &&
            is_flooding(event))
            reopen_group(attachment, event, cpus, capture);
    }
}

void attachment_steer(struct attachment *attachment, GArray *cpus, struct capture *capture)
{
    const uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    ARRAY_FOREACH (struct open_event, event, attachment->events) {
        if (event->fd < 0 || !event->channel->is_steered)
            continue;
        const double window_ns = event->channel->slice_ns * STEERING_SAMPLES / SAMPLES_PER_SLICE;
        if (paced_since_ns(event) + MAX((uint64_t)window_ns, STEERING_NS) <= now_ns) {
            tally_event(event);
            note_pace(event, now_ns);
            event->paced_ns = now_ns;
            event->paced_count = event->count;
        }
        const uint32_t wanted = slice_period(event); /* Thinning changes it at once. */
        if (MAX(wanted, event->period) / MAX_DRIFT >= MIN(wanted, event->period))
            reopen_group(attachment, event, cpus, capture);
    }
}

void attachment_retire(struct attachment *attachment, struct capture *capture)
{
    attachment_tally(attachment);
    ARRAY_FOREACH (const struct open_event, event, attachment->events) {
        if (event->id)
            capture_retire_id(capture, event->id, clock_now_ns(CLOCK_MONOTONIC));
    }
}

void attachment_free(struct attachment *attachment)
{
    if (!attachment)
        return;
    ARRAY_FOREACH (struct open_event, event, attachment->events) {
        if (event->fd >= 0)
            close(event->fd);
    }
    if (attachment->cgroup_fd >= 0)
        close(attachment->cgroup_fd);
    g_array_unref(attachment->events);
    g_free(attachment);
}

void attachment_set_period(struct attachment *attachment, const struct channel *channel)
{
    ARRAY_FOREACH (struct open_event, event, attachment->events) {
        if (event->fd >= 0 && event->channel == channel)
            set_period(attachment, event);
    }
}

void attachment_control(struct attachment *attachment, const struct channel *channel,
                        unsigned long request, const void *argument)
{
    ARRAY_FOREACH (struct open_event, event, attachment->events) {
        if (event->fd >= 0 && event->channel == channel)
            ioctl(event->fd, request, argument);
    }
}
