#include "agent/waker.h"

#include "common/base/array.h"
#include "common/base/clock.h"

/* An exec writes a dozen side-band records. The first wakes us, and all are read after this. */
#define SIDEBAND_REST_NS (3 * NS_PER_MS)
/* Beyond a burst, they wake us only once in this time. */
#define SIDEBAND_WAKEUP_NS (10 * NS_PER_MS)
#define SIDEBAND_BURST_NS (500 * SIDEBAND_WAKEUP_NS)
#define ALARM_REST_NS (200 * NS_PER_MS) /* Between looks at a storm of switches or mappings. */

struct waker {
    const struct sampler *sampler;
    /* struct pollfd, in order: stops, the cgroup watch, alarms, sample rings, side-band rings. */
    GArray *fds;
    unsigned cgroup_index, alarm_index, sample_index, sideband_index;
    bool had_only_sideband;
    uint64_t alarms_ready_ns;   /* Unless 0, they are muted until then. */
    uint64_t sideband_ready_ns; /* Those rings are not polled before this. */
    uint64_t sideband_paid_ns;  /* When their wake-ups so far would be over, at the lasting rate. */
};

static uint64_t monotonic_ns(void)
{
    return clock_now_ns(CLOCK_MONOTONIC);
}

struct waker *waker_new(const struct sampler *sampler, const int *stop_fds, size_t stop_fd_count)
{
    struct waker *waker = g_new0(struct waker, 1);
    waker->sampler = sampler;
    waker->fds = ARRAY_NEW(struct pollfd);
    for (size_t i = 0; i < stop_fd_count; i++)
        g_array_append_vals(waker->fds, &(struct pollfd){ .fd = stop_fds[i], .events = POLLIN }, 1);
    waker->cgroup_index = waker->fds->len;
    waker_renew(waker);
    return waker;
}

void waker_free(struct waker *waker)
{
    if (waker)
        g_array_unref(waker->fds);
    g_free(waker);
}

void waker_renew(struct waker *waker)
{
    g_array_set_size(waker->fds, waker->cgroup_index);
    const struct pollfd cgroups = { .fd = sampler_cgroup_fd(waker->sampler), .events = POLLIN };
    g_array_append_val(waker->fds, cgroups);
    waker->alarm_index = waker->fds->len;
    waker->alarms_ready_ns = 0;
    sampler_add_alarm_fds(waker->sampler, waker->fds);
    waker->sample_index = waker->fds->len;
    sampler_add_sample_fds(waker->sampler, waker->fds);
    waker->sideband_index = waker->fds->len;
    sampler_add_sideband_fds(waker->sampler, waker->fds);
}

/* poll() passes over a negative descriptor. */
static void set_alarms_ready(struct waker *waker, uint64_t ready_ns)
{
    waker->alarms_ready_ns = ready_ns;
    for (unsigned i = waker->alarm_index; i < waker->sample_index; i++) {
        int *fd = &ARRAY_AT(struct pollfd, waker->fds, i)->fd;
        *fd = ready_ns ? MIN(*fd, ~*fd) : MAX(*fd, ~*fd);
    }
}

static int poll_until(struct waker *waker, unsigned count, uint64_t deadline_ns)
{
    const uint64_t now_ns = monotonic_ns();
    const uint64_t left_ns = deadline_ns > now_ns ? deadline_ns - now_ns : 0;
    struct timespec left = { (time_t)(left_ns / NS_PER_SECOND), (long)(left_ns % NS_PER_SECOND) };
    return ppoll(ARRAY_AT(struct pollfd, waker->fds, 0), count, &left, NULL);
}

/* The end of the alarms' rest is no reason to wake, unless one has gone off meanwhile. */
static int poll_with_alarms(struct waker *waker, unsigned count, uint64_t deadline_ns)
{
    const uint64_t ready_ns = waker->alarms_ready_ns;
    if (ready_ns && ready_ns <= deadline_ns) {
        const int result = ready_ns > monotonic_ns() ? poll_until(waker, count, ready_ns) : 0;
        if (result != 0)
            return result;
        set_alarms_ready(waker, 0);
    }
    return poll_until(waker, count, deadline_ns);
}

static bool any_ready(const struct waker *waker, unsigned first, unsigned end)
{
    for (unsigned i = first; i < end; i++) {
        if (ARRAY_AT(struct pollfd, waker->fds, i)->revents)
            return true;
    }
    return false;
}

static void rest_from_sideband(struct waker *waker)
{
    const uint64_t now_ns = monotonic_ns();
    const uint64_t burst_start_ns = MAX(now_ns, SIDEBAND_BURST_NS) - SIDEBAND_BURST_NS;
    waker->sideband_paid_ns = MAX(waker->sideband_paid_ns, burst_start_ns) + SIDEBAND_WAKEUP_NS;
    waker->sideband_ready_ns = MAX(waker->sideband_paid_ns, now_ns + SIDEBAND_REST_NS);
}

struct wakeup waker_wait(struct waker *waker, uint64_t deadline_ns)
{
    /* Records that have woken us once do not do so again, even if the rest is already over. */
    const bool hears_sideband = monotonic_ns() >= waker->sideband_ready_ns &&
                                !(waker->had_only_sideband && sampler_has_sideband(waker->sampler));
    if (!hears_sideband)
        deadline_ns = MIN(deadline_ns, waker->sideband_ready_ns);
    const unsigned count = hears_sideband ? waker->fds->len : waker->sideband_index;
    waker->had_only_sideband = false;
    if (poll_with_alarms(waker, count, deadline_ns) <= 0)
        return (struct wakeup){ 0 };

    waker->had_only_sideband = !any_ready(waker, 0, waker->sideband_index);
    /* A ring also polls ready for records that were read during a rest. */
    if (any_ready(waker, waker->sideband_index, count) && sampler_has_sideband(waker->sampler))
        rest_from_sideband(waker);
    if (any_ready(waker, waker->alarm_index, waker->sample_index))
        set_alarms_ready(waker, monotonic_ns() + ALARM_REST_NS);
    return (struct wakeup){ .has_stop = any_ready(waker, 0, waker->cgroup_index),
                            .has_cgroups =
                                any_ready(waker, waker->cgroup_index, waker->alarm_index),
                            .has_only_sideband = waker->had_only_sideband };
}
