#include "collector/fleet/flags.h"

#include "common/base/clock.h"

#include <inttypes.h>

#define EVIDENCE_SAMPLES 100
#define EVIDENCE_NS (5 * NS_PER_SECOND)
#define EVIDENCE_THROTTLES 10
#define MAX_THROTTLES_PER_SECOND 1
/* An agent may spend half of this in advance, and a storm the rest before it is seen. */
#define BUDGET_BURST_NS (20 * NS_PER_SECOND)
#define SILENT_INTERVALS 3
#define SILENT_MIN_SECONDS 5

static double seconds(uint64_t duration_ns)
{
    return share_of(duration_ns, NS_PER_SECOND);
}

static struct reading read_drop(const struct usage *usage, const struct thresholds *thresholds)
{
    return (struct reading){ usage_drop_rate(usage), thresholds->drop_rate };
}

static bool has_enough_samples(const struct usage *usage)
{
    return usage->samples + loss_total(&usage->stats.lost) >= EVIDENCE_SAMPLES;
}

static char *describe_drop(const struct usage *usage)
{
    uint64_t lost = loss_total(&usage->stats.lost);
    return g_strdup_printf("lost %.2f%% of its samples (%" PRIu64 " of %" PRIu64 ")",
                           100 * usage_drop_rate(usage), lost, usage->samples + lost);
}

static struct reading read_kernel_overhead(const struct usage *usage,
                                           const struct thresholds *thresholds)
{
    return (struct reading){ usage_kernel_overhead(usage), thresholds->kernel_overhead };
}

static bool is_long_enough(const struct usage *usage)
{
    return usage->cost.elapsed_ns >= EVIDENCE_NS;
}

static char *describe_kernel_overhead(const struct usage *usage)
{
    return g_strdup_printf("profiling took an estimated %.2f%% of CPU %u",
                           100 * usage_kernel_overhead(usage),
                           overhead_worst_cpu(&usage->cost)->cpu);
}

static struct reading read_agent_overhead(const struct usage *usage,
                                          const struct thresholds *thresholds)
{
    return (struct reading){ usage_agent_overhead(usage), thresholds->agent_overhead };
}

static char *describe_agent_overhead(const struct usage *usage)
{
    return g_strdup_printf("the agent took %.2f%% of a CPU", 100 * usage_agent_overhead(usage));
}

static struct reading read_budget(const struct usage *usage,
                                  G_GNUC_UNUSED const struct thresholds *thresholds)
{
    const struct budget_use *budget = &usage->budget;
    return (struct reading){ share_of(budget->spent_ns, budget->elapsed_ns),
                             share_of(budget->allowed_ns, budget->elapsed_ns) };
}

static bool is_more_than_a_burst(const struct usage *usage)
{
    const struct budget_use *budget = &usage->budget;
    return budget->elapsed_ns >= EVIDENCE_NS &&
           share_of(budget->spent_ns, budget->elapsed_ns + BUDGET_BURST_NS) >
               share_of(budget->allowed_ns, budget->elapsed_ns);
}

static char *describe_budget(const struct usage *usage)
{
    const struct reading reading = read_budget(usage, NULL);
    return g_strdup_printf("profiling took %.2f%% of a CPU, and its budget was %.2f%%",
                           100 * reading.value, 100 * reading.threshold);
}

static struct reading read_throttles(const struct usage *usage,
                                     G_GNUC_UNUSED const struct thresholds *thresholds)
{
    return (struct reading){ share_of(usage->stats.throttles, usage->cost.elapsed_ns) *
                                 NS_PER_SECOND,
                             MAX_THROTTLES_PER_SECOND };
}

static bool has_enough_throttles(const struct usage *usage)
{
    return usage->stats.throttles >= EVIDENCE_THROTTLES;
}

static char *describe_throttles(const struct usage *usage)
{
    g_autofree char *elapsed = duration_format(usage->cost.elapsed_ns);
    return g_strdup_printf("the kernel throttled sampling %" PRIu64 " times in %s",
                           usage->stats.throttles, elapsed);
}

static struct reading read_silence(const struct usage *usage,
                                   G_GNUC_UNUSED const struct thresholds *thresholds)
{
    return (
        struct reading){ seconds(usage->silence_ns),
                         MAX(SILENT_INTERVALS * seconds(usage->interval_ns), SILENT_MIN_SECONDS) };
}

static char *describe_silence(const struct usage *usage)
{
    g_autofree char *silence = duration_format(usage->silence_ns);
    g_autofree char *interval = duration_format(usage->interval_ns);
    return g_strdup_printf("no batch for %s, though one is due every %s", silence, interval);
}

static struct reading read_skew(const struct usage *usage, const struct thresholds *thresholds)
{
    return (struct reading){ seconds((uint64_t)imaxabs(usage->skew_ns)),
                             seconds(thresholds->clock_skew_ns) };
}

/* One batch that was long on its way looks like a clock that is behind. */
static bool is_more_than_a_delay(const struct usage *usage)
{
    return usage->skew_readings > 1 || usage->skew_ns > 0;
}

static char *describe_skew(const struct usage *usage)
{
    g_autofree char *skew = duration_format((uint64_t)imaxabs(usage->skew_ns));
    return g_strdup_printf("its clock is %s %s the collector's", skew,
                           usage->skew_ns > 0 ? "ahead of" : "behind");
}

static struct reading read_spool_loss(const struct usage *usage,
                                      G_GNUC_UNUSED const struct thresholds *thresholds)
{
    return (struct reading){ (double)usage->stats.dropped_batches, 0 };
}

static char *describe_spool_loss(const struct usage *usage)
{
    return g_strdup_printf("the agent dropped %" PRIu64 " of its batches before it could send them",
                           usage->stats.dropped_batches);
}

const struct flag_rule flag_rules[FLAG_COUNT] = {
    [FLAG_DROP] = { "drop", read_drop, has_enough_samples, .describe = describe_drop,
                    .remedy = "use larger rings (-m), " OVERHEAD_SAMPLE_LESS },
    [FLAG_KERNEL_OVERHEAD] = { "kernel-overhead", read_kernel_overhead, is_long_enough,
                               .describe = describe_kernel_overhead,
                               .remedy = "use " OVERHEAD_SAMPLE_LESS },
    [FLAG_AGENT_OVERHEAD] = { "agent-overhead", read_agent_overhead, is_long_enough,
                              .describe = describe_agent_overhead,
                              .remedy = "use " OVERHEAD_SAMPLE_LESS },
    [FLAG_OVER_BUDGET] = { "over-budget", read_budget, is_more_than_a_burst,
                           .always_needs_evidence = true, .describe = describe_budget,
                           .remedy = "raise the agent's budget or interval, or leave out what "
                                     "'fleetprof stats' shows to be dear" },
    [FLAG_THROTTLED] = { "throttled", read_throttles, has_enough_throttles,
                         .describe = describe_throttles,
                         .remedy = "raise kernel.perf_event_max_sample_rate, or "
                                   "use " OVERHEAD_SAMPLE_LESS },
    [FLAG_SILENT] = { "silent", read_silence, .describe = describe_silence,
                      .remedy = "check that the agent runs and can reach the collector" },
    [FLAG_CLOCK_SKEW] = { "clock-skew", read_skew, is_more_than_a_delay, .describe = describe_skew,
                          .remedy = "set the host's clock, and keep it right with NTP" },
    [FLAG_SPOOL_LOSS] = { "spool-loss", read_spool_loss, .describe = describe_spool_loss,
                          .remedy = "keep the collector in reach, or give the agent's spool more "
                                    "room" },
};
