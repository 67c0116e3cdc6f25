#include "collector/fleet/usage.h"

#include <inttypes.h>

static struct budget_use budget_use_of(const struct usage *usage, uint32_t budget_ppm)
{
    const uint64_t million = 1000000;
    const struct cpu_cost *worst = overhead_worst_cpu(&usage->cost);
    struct budget_use use = {
        .elapsed_ns = usage->cost.elapsed_ns,
        .allowed_ns = usage->cost.elapsed_ns / million * budget_ppm,
        .spent_ns = worst ? cpu_cost_total_ns(worst) : 0,
    };
    count_add(&use.spent_ns, usage->stats.agent_cpu_ns);
    return use;
}

struct usage usage_of(const struct batch *batch)
{
    struct usage usage = {
        .batches = 1 + batch->merged_batches,
        .stats = batch->stats,
        .paused_ns = batch_paused_ns(batch),
        .skew_readings = batch->has_skew ? 1 + batch->merged_batches : 0,
        .skew_ns = batch->skew_ns,
    };
    ARRAY_FOREACH (const struct batch_event, event, batch->events) {
        count_add(&usage.samples, event->samples);
        usage.thinning = MAX(usage.thinning, event->thinning);
    }
    overhead_add(&usage.cost, batch);
    if (batch->header.budget_ppm)
        usage.budget = budget_use_of(&usage, batch->header.budget_ppm);
    return usage;
}

void usage_merge(struct usage *sum, const struct usage *more)
{
    sum->batches += more->batches;
    count_add(&sum->samples, more->samples);
    overhead_merge(&sum->cost, &more->cost);
    events_stats_add(&sum->stats, &more->stats);
    count_add(&sum->budget.elapsed_ns, more->budget.elapsed_ns);
    count_add(&sum->budget.allowed_ns, more->budget.allowed_ns);
    count_add(&sum->budget.spent_ns, more->budget.spent_ns);
    count_add(&sum->paused_ns, more->paused_ns);
    sum->thinning = MAX(sum->thinning, more->thinning);
    if (more->skew_readings &&
        (!sum->skew_readings || imaxabs(more->skew_ns) < imaxabs(sum->skew_ns)))
        sum->skew_ns = more->skew_ns;
    sum->skew_readings += more->skew_readings;
    if (more->silence_ns > sum->silence_ns) {
        sum->silence_ns = more->silence_ns;
        sum->interval_ns = more->interval_ns;
    }
}

void usage_clear(struct usage *usage)
{
    overhead_clear(&usage->cost);
    *usage = (struct usage){ 0 };
}

double usage_drop_rate(const struct usage *usage)
{
    return loss_drop_rate(&usage->stats.lost, usage->samples);
}

double usage_agent_overhead(const struct usage *usage)
{
    return overhead_agent_rate(&usage->cost);
}

double usage_kernel_overhead(const struct usage *usage)
{
    return overhead_kernel_rate(&usage->cost);
}
