#include "common/profile/events_stats.h"

#include <glib.h>

uint64_t loss_total(const struct loss *loss)
{
    uint64_t total = loss->records;
    count_add(&total, loss->samples - MIN(loss->twice, loss->samples));
    return total;
}

void loss_add(struct loss *sum, const struct loss *more)
{
    count_add(&sum->samples, more->samples);
    count_add(&sum->records, more->records);
    count_add(&sum->twice, more->twice);
}

double loss_drop_rate(const struct loss *loss, uint64_t samples)
{
    uint64_t lost = loss_total(loss);
    return share_of(lost, samples + lost);
}

void events_stats_add(struct events_stats *sum, const struct events_stats *more)
{
    loss_add(&sum->lost, &more->lost);
    count_add(&sum->lost_sideband, more->lost_sideband);
    count_add(&sum->throttles, more->throttles);
    count_add(&sum->major_faults, more->major_faults);
    count_add(&sum->minor_faults, more->minor_faults);
    count_add(&sum->lost_activity, more->lost_activity);
    count_add(&sum->dropped_batches, more->dropped_batches);
    count_add(&sum->sideband_paused_ns, more->sideband_paused_ns);
    count_add(&sum->syscalls_paused_ns, more->syscalls_paused_ns);
    count_add(&sum->exits_paused_ns, more->exits_paused_ns);
    count_add(&sum->scope_paused_ns, more->scope_paused_ns);
    count_add(&sum->filter_paused_ns, more->filter_paused_ns);
    count_add(&sum->agent_cpu_ns, more->agent_cpu_ns);
    sum->agent_memory_bytes = MAX(sum->agent_memory_bytes, more->agent_memory_bytes);
}

static void cost_add(struct cost *sum, const struct cost *more)
{
    count_add(&sum->count, more->count);
    count_add(&sum->time_ns, more->time_ns);
}

void cpu_cost_add(struct cpu_cost *sum, const struct cpu_cost *more)
{
    cost_add(&sum->sampling, &more->sampling);
    cost_add(&sum->multiplexing, &more->multiplexing);
    cost_add(&sum->sideband, &more->sideband);
    cost_add(&sum->probes, &more->probes);
}

uint64_t cpu_cost_total_ns(const struct cpu_cost *cost)
{
    uint64_t total_ns = cost->sampling.time_ns;
    count_add(&total_ns, cost->multiplexing.time_ns);
    count_add(&total_ns, cost->sideband.time_ns);
    count_add(&total_ns, cost->probes.time_ns);
    return total_ns;
}
