#include "agent/prices.h"

#include "common/base/array.h"
#include "common/base/clock.h"

enum {
    SLOWEST_TICK_HZ = 100,
    /* Fitted to the slowdown of two processes on a pipe. */
    REPROGRAMMINGS_PER_INTERRUPT = 3,
    SWITCHES_PER_RESCHEDULING = 4,
    TRACEPOINTS_PER_RESCHEDULING = 4,
    DRAGGED_RESCHEDULINGS = 2, /* A software event takes the agent's unscoped ones with it. */
};

struct event_price price_of_event(const struct event_spec *event, enum pass_counting counting,
                                  const struct unit_costs *costs)
{
    if (!event_has_hits(event)) /* Its samples do not say how many passes were hits. */
        return (struct event_price){ .pass_ns = costs->hit_ns };
    const bool is_call = event_is_syscall(event);
    const uint64_t trap_ns =
        event->probe.traps * costs->trap_ns + (event->probe.is_stepped ? costs->single_step_ns : 0);
    const uint64_t whole_ns = trap_ns + (is_call ? costs->syscall_hit_ns : costs->hit_ns);
    if (counting == PASSES_UNCOUNTED)
        return (struct event_price){ .hit_ns = whole_ns, .trap_ns = trap_ns };
    if (counting == PASSES_BY_COUNTER) /* Each pass is a whole hit, of the counter. */
        return (struct event_price){ .pass_ns = whole_ns,
                                     .hit_ns = costs->hit_ns - costs->pass_ns };
    const uint64_t pass_ns = is_call ? costs->syscall_pass_ns : costs->pass_ns;
    return (struct event_price){ .pass_ns = pass_ns, .hit_ns = whole_ns - pass_ns };
}

/* A counter, or the timer when the clock is due before the next tick. */
static bool reprograms_hardware(const struct perf_event_attr *attr)
{
    if (!event_is_clock(attr))
        return event_is_hardware(attr);
    return (attr->freq ? attr->sample_freq : NS_PER_SECOND / attr->sample_period) > SLOWEST_TICK_HZ;
}

struct switch_price price_of_switch(const GArray *attrs, const struct unit_costs *costs)
{
    if (attrs->len == 0)
        return (struct switch_price){ 0 };
    struct switch_price price = { .any_ns = costs->rescheduling_ns / SWITCHES_PER_RESCHEDULING,
                                  .crossing_ns = costs->rescheduling_ns };
    bool reprograms = false, drags = false;
    ARRAY_FOREACH (const struct perf_event_attr, attr, attrs) {
        reprograms |= reprograms_hardware(attr);
        if (event_is_clock(attr) || event_is_hardware(attr)) {
            price.border_ns += costs->rescheduling_ns;
        } else if (attr->type == PERF_TYPE_TRACEPOINT) {
            price.crossing_ns += costs->rescheduling_ns / TRACEPOINTS_PER_RESCHEDULING;
        } else {
            price.crossing_ns += costs->rescheduling_ns;
            drags = true;
        }
    }
    price.crossing_ns += drags ? DRAGGED_RESCHEDULINGS * costs->rescheduling_ns : 0;
    price.border_ns += reprograms ? costs->interrupt_sample_ns / REPROGRAMMINGS_PER_INTERRUPT : 0;
    return price;
}
