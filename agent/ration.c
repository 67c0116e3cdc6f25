#include "agent/ration.h"

#include "common/base/clock.h"

#include <glib.h>
#include <math.h>

#define CYCLE_NS ((double)NS_PER_SECOND)
#define MIN_CYCLE_NS (CYCLE_NS / 4)
#define CYCLES_PER_AGE 8 /* A young storm has short cycles, or its total would rest on too few. */
#define MAX_STRETCH 4    /* A debt lengthens the cycles until it is paid. */
#define MAX_CYCLE_NS (600 * CYCLE_NS) /* For a source that is dear even to turn on and off. */
#define MAX_DEBT_NS (30 * CYCLE_NS)   /* Of its share. A free run can be noticed late. */
#define MIN_SLICE_NS ((double)NS_PER_MS)
#define MAX_SLICE 0.9 /* Of a cycle. */
#define SPENT 0.9     /* Of its share, by plan. Without savings it would never run freely again. */
#define PACE_KEPT 0.9 /* From one cycle to the next. */

static void enter(struct ration *ration, enum ration_phase phase, double length_ns)
{
    ration->phase = phase;
    ration->left_ns = length_ns;
    ration->is_paused = phase == RATION_BEFORE_SLICE || phase == RATION_AFTER_SLICE;
}

static bool is_calm_over(const struct ration *ration, double time_ns)
{
    return ration->kernel_ns <= 2 * ration->share * time_ns;
}

/* What it takes to begin a free run. */
static double stake_ns(const struct ration *ration)
{
    return ration->share * CYCLE_NS;
}

/* `late_ns` has already passed, in a pause. */
static void begin_cycle(struct ration *ration, double late_ns)
{
    const double plain_ns = fmin(fmax(ration->age_ns / CYCLES_PER_AGE, MIN_CYCLE_NS), CYCLE_NS);
    /* Where turning on and off takes most of its share, calm slices alone would save too slowly. */
    const bool saves = ration->phase == RATION_AFTER_SLICE && is_calm_over(ration, ration->on_ns);
    const double lacking_ns = (saves ? stake_ns(ration) : 0) - ration->credit_ns;
    const double stretch_ns = fmin(fmax(lacking_ns / ration->share, 0), MAX_STRETCH * plain_ns);
    const double least_ns =
        ration->slice_ns == MIN_SLICE_NS ? ration->used_ns / (SPENT * ration->share) : 0;
    const double ahead_ns = fmax(plain_ns + stretch_ns, fmin(least_ns, MAX_CYCLE_NS));
    ration->pace = fmax(ration->used_ns / fmax(ration->on_ns, 1), PACE_KEPT * ration->pace);
    ration->on_ns = ration->used_ns = ration->kernel_ns = ration->closing_ns = 0;
    ration->slice_ns = fmin(fmax(SPENT * ration->share * plain_ns / ration->pace, MIN_SLICE_NS),
                            MAX_SLICE * plain_ns);
    ration->cycle_ns = late_ns + ahead_ns;
    ration->before_ns = late_ns + g_random_double() * (ahead_ns - ration->slice_ns);
    enter(ration, RATION_BEFORE_SLICE, ration->before_ns - late_ns);
}

void ration_limit(struct ration *ration, double pace, double arrears_ns)
{
    *ration = (struct ration){
        .is_limited = true, .share = ration->share, .pace = pace, .arrears_ns = arrears_ns
    };
    begin_cycle(ration, 0);
}

static bool may_run_freely(const struct ration *ration)
{
    return is_calm_over(ration, ration->on_ns + ration->closing_ns) &&
           ration->credit_ns >= stake_ns(ration);
}

static void end_phase(struct ration *ration)
{
    if (ration->phase == RATION_BEFORE_SLICE) {
        ration->before_ns -= ration->left_ns;
        enter(ration, RATION_SLICE, ration->slice_ns);
    } else if (ration->phase == RATION_SLICE) {
        enter(ration, RATION_AFTER_SLICE, ration->cycle_ns - ration->before_ns - ration->on_ns);
    } else if (!may_run_freely(ration)) {
        begin_cycle(ration, -ration->left_ns);
    } else {
        ration->cycle_ns = ration->slice_ns = ration->on_ns = ration->used_ns = ration->age_ns = 0;
        enter(ration, RATION_FREE, 0);
    }
}

void ration_charge(struct ration *ration, double elapsed_ns, double cost_ns, double kernel_ns)
{
    if (!ration->is_limited)
        return;
    ration->has_run |= !ration->is_paused;
    if (!ration->has_run) /* It is from before the limit, and was seen late. */
        cost_ns = kernel_ns = 0;
    if (ration->phase == RATION_FREE &&
        ration->on_ns == 0) /* Turning on can cost all its credit. */
        cost_ns = kernel_ns;
    const double portion_ns = ration->share * CYCLE_NS;
    const double credit_ns = ration->credit_ns + ration->share * elapsed_ns - cost_ns;
    /* A long cycle saves up for its slice. */
    const double most_ns = fmax(2 * portion_ns, portion_ns + ration->share * ration->cycle_ns);
    ration->credit_ns = fmin(fmax(credit_ns, -ration->share * MAX_DEBT_NS), most_ns);
    ration->arrears_ns -= fmax(credit_ns - ration->credit_ns, 0);
    ration->on_ns += ration->is_paused ? 0 : elapsed_ns;
    ration->used_ns += cost_ns; /* Some of a slice's cost is known only after it. */
    ration->kernel_ns += kernel_ns;
    ration->left_ns -= elapsed_ns;

    if (ration->phase != RATION_FREE) {
        ration->age_ns += elapsed_ns;
        const bool is_misjudged = ration->phase == RATION_SLICE && ration->used_ns > 5 * portion_ns;
        if (ration->left_ns <= 0 || is_misjudged)
            end_phase(ration);
    } else if (ration->credit_ns < 0) {
        begin_cycle(ration, 0);
    } else {
        ration->is_limited = ration->arrears_ns > 0;
    }
}

void ration_delay(struct ration *ration, double delay_ns)
{
    if (ration->phase == RATION_AFTER_SLICE)
        ration->closing_ns += delay_ns;
    if (ration->phase != RATION_SLICE)
        return;
    ration->before_ns += delay_ns;
    ration->left_ns += delay_ns;
    ration->on_ns -= delay_ns; /* The next charge includes it. */
}

bool ration_is_in_storm(const struct ration *ration)
{
    return ration->is_limited && (ration->phase != RATION_FREE || ration->on_ns < CYCLE_NS);
}

double ration_due_in_ns(const struct ration *ration)
{
    if (ration->phase != RATION_FREE)
        return fmax(ration->left_ns, 0);
    /* A run that outlasts the forecast is looked at ever less often: the storm may be over. */
    return MIN_SLICE_NS + fmin(fmax(ration->credit_ns / ration->pace, ration->on_ns / 2), CYCLE_NS);
}
