#include "agent/clock_phases.h"

#include "common/base/array.h"
#include "common/base/clock.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#define MAX_GAP_NS (500 * NS_PER_US) /* Far longer than an interrupt takes. */
#define MAX_WAIT_NS (10 * NS_PER_MS)

void clock_phases_spread(const GArray *fds, uint64_t period_ns)
{
    if (fds->len < 2)
        return;
    const uint64_t gap_ns = MIN(MIN(period_ns, MAX_WAIT_NS) / fds->len, MAX_GAP_NS);
    prctl(PR_SET_TIMERSLACK, 1); /* The usual 50 us is more than many gaps. */
    uint64_t due_ns = clock_now_ns(CLOCK_MONOTONIC);
    ARRAY_FOREACH (const int, fd, fds) {
        clock_sleep_until(due_ns);
        /* No call sets the phase, but this one starts the period anew. */
        ioctl(*fd, PERF_EVENT_IOC_PERIOD, &period_ns);
        due_ns += gap_ns;
    }
    prctl(PR_SET_TIMERSLACK, 0);
}
