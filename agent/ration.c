#include "agent/ration.h"

#include "common/base/clock.h"

#include <math.h>

#define CYCLE_NS ((double)NS_PER_SECOND)
#define MAX_DEBT_NS (30.0 * NS_PER_SECOND) /* Of its share. A run can be noticed late. */
#define MIN_RUN_NS ((double)NS_PER_MS)

void ration_limit(struct ration *ration, double pace, double arrears_ns)
{
    *ration = (struct ration){
        .is_limited = true, .is_paused = true, .pace = pace, .arrears_ns = arrears_ns
    };
}

void ration_charge(struct ration *ration, double elapsed_ns, double cost_ns)
{
    if (!ration->is_limited)
        return;
    const double portion_ns = ration->share * CYCLE_NS;
    const double credit_ns = ration->credit_ns + ration->share * elapsed_ns - cost_ns;
    ration->credit_ns = fmin(fmax(credit_ns, -ration->share * MAX_DEBT_NS), 2 * portion_ns);
    ration->arrears_ns -= fmax(credit_ns - ration->credit_ns, 0);
    if (ration->is_paused) {
        ration->is_paused = ration->credit_ns < portion_ns;
        ration->on_ns = ration->used_ns = 0;
        return;
    }
    ration->on_ns += elapsed_ns;
    ration->used_ns += cost_ns;
    ration->is_paused = ration->credit_ns < 0;
    if (ration->is_paused)
        ration->pace = ration->used_ns / fmax(ration->on_ns, 1);
    else
        ration->is_limited = ration->arrears_ns > 0;
}

double ration_due_in_ns(const struct ration *ration)
{
    /* A run that outlasts the forecast is looked at ever less often: the storm may be over. */
    return MIN_RUN_NS + (ration->is_paused
                             ? CYCLE_NS - ration->credit_ns / ration->share
                             : fmax(ration->credit_ns / ration->pace, ration->on_ns / 2));
}
