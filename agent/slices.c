/*
 * Tracing slows a thread, so a slice may hold less of its work than as long a time in a pause. A
 * loop that never rests loses all the time that tracing takes. Of those that rest, one whose work
 * comes from outside loses none, and one that rests after each piece loses it all. A slice cannot
 * tell the two apart. So the work lost on a CPU is taken to be the share that tracing took, times
 * the share for which its threads are busy, which errs about as much for either.
 */
#include "agent/slices.h"

#include "agent/crews.h"
#include "common/base/clock.h"

#include <math.h>

#define MIN_BREAK_NS (250 * NS_PER_US) /* Less is an interrupt, or the agent's own turn. */
/* The costs are estimates, and near 1 an error is magnified. A tracepoint takes at most this. */
#define MAX_SLOWED_SHARE (2.0 / 3)

enum {
    GAPS_PER_BREAK = 4,
};

static void scale(struct sample *sample, double weight)
{
    sample->period = (uint64_t)fmin(round((double)sample->period * weight), 0x1p62);
}

static int compare_gaps(const void *a, const void *b)
{
    const uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static uint64_t shortest_break_ns(struct sample **samples, unsigned count)
{
    g_autofree uint64_t *gaps_ns = g_new0(uint64_t, count);
    for (unsigned i = 1; i < count; i++)
        gaps_ns[i] = samples[i]->time_ns - samples[i - 1]->time_ns;
    qsort(gaps_ns, count, sizeof(*gaps_ns), compare_gaps);
    return MAX(GAPS_PER_BREAK * gaps_ns[count / 2], MIN_BREAK_NS);
}

static double share_without_rest(struct sample **samples, unsigned count, struct run run)
{
    const uint64_t break_ns = shortest_break_ns(samples, count);
    uint64_t rest_ns = 0, before_ns = run.from_ns;
    for (unsigned i = 0; i <= count; i++) {
        const uint64_t time_ns =
            CLAMP(i < count ? samples[i]->time_ns : run.until_ns, before_ns, run.until_ns);
        rest_ns += time_ns - before_ns > break_ns ? time_ns - before_ns : 0;
        before_ns = time_ns;
    }
    return 1 - (double)rest_ns / (double)(run.until_ns - run.from_ns);
}

/* A double for each CPU up to the last that had any. */
static GArray *passes_costs_ns(const struct slicing *slicing, struct run run)
{
    GArray *totals_ns = ARRAY_NEW(double);
    ARRAY_FOREACH (const struct pass_cost, cost, slicing->pass_costs) {
        if (cost->set != slicing->set || cost->time_ns <= run.from_ns ||
            cost->time_ns > run.until_ns)
            continue;
        g_array_set_size(totals_ns, MAX(totals_ns->len, cost->cpu + 1));
        *ARRAY_AT(double, totals_ns, cost->cpu) += (double)cost->cost_ns;
    }
    return totals_ns;
}

/* Those of one slice on one CPU. */
static void scale_cpu(const struct batch *batch, const struct slicing *slicing, struct crews *crews,
                      struct run run, const GArray *passes_ns, struct sample **samples,
                      unsigned count)
{
    const uint32_t cpu = samples[0]->cpu;
    double cost_ns = cpu < passes_ns->len ? *ARRAY_AT(double, passes_ns, cpu) : 0;
    for (unsigned i = 0; i < count; i++)
        cost_ns += slicing->sample_ns +
                   slicing->events[samples[i]->event].hit_ns * (double)samples[i]->period;
    run.from_ns = MAX(run.from_ns, slicing->start_ns);
    run.until_ns = MAX(MIN(run.until_ns, slicing->end_ns), run.from_ns + 1);
    const double taken_share =
        fmin(cost_ns / (double)(run.until_ns - run.from_ns), MAX_SLOWED_SHARE);
    double busy_share = crews_share_of_cpu(crews, samples, count);
    if (busy_share == 0) /* Without eBPF, threads on the whole host have no run times. */
        busy_share = share_without_rest(samples, count, run);
    const double batch_ns = fmax((double)(slicing->end_ns - slicing->start_ns), 1);
    for (unsigned i = 0; i < count; i++) {
        /* A thread that changed CPUs in the slice is as busy on each. */
        const double run_share =
            (double)batch_thread_at(batch, samples[i]->thread)->run_ns / batch_ns;
        const double lost_share = slicing->events[samples[i]->event].hit_ns > 0
                                      ? taken_share * fmax(busy_share, fmin(run_share, 1))
                                      : 0;
        scale(samples[i], 1 + (run.weight - 1) / (1 - lost_share));
    }
}

static int compare_cpus_and_times(const void *a, const void *b)
{
    const struct sample *left = *(struct sample *const *)a, *right = *(struct sample *const *)b;
    if (left->cpu != right->cpu)
        return left->cpu < right->cpu ? -1 : 1;
    return (left->time_ns > right->time_ns) - (left->time_ns < right->time_ns);
}

static void scale_slice(const struct batch *batch, const struct slicing *slicing,
                        struct crews *crews, struct run run, GPtrArray *slice)
{
    g_autoptr(GArray) passes_ns = passes_costs_ns(slicing, run);
    g_ptr_array_sort(slice, compare_cpus_and_times);
    struct sample **samples = (struct sample **)slice->pdata;
    crews_begin_slice(crews, samples, slice->len);
    for (unsigned first = 0, next = 0; first < slice->len; first = next) {
        while (next < slice->len && samples[next]->cpu == samples[first]->cpu)
            next++;
        scale_cpu(batch, slicing, crews, run, passes_ns, samples + first, next - first);
    }
    g_ptr_array_set_size(slice, 0);
}

void slices_scale(struct batch *batch, const struct slicing *slicing)
{
    AUTO(crews) crews = crews_new(batch, slicing->end_ns - slicing->start_ns);
    ARRAY_FOREACH (const struct sample, sample, batch->samples) {
        if (slicing->events[sample->event].is_included)
            crews_note(crews, sample, pauses_run_at(slicing->pauses, sample->time_ns));
    }
    g_autoptr(GPtrArray) slice = g_ptr_array_new();
    struct run run = { .weight = 1 };
    ARRAY_FOREACH (struct sample, sample, batch->samples) {
        if (!slicing->events[sample->event].is_included)
            continue;
        const struct run own = pauses_run_at(slicing->pauses, sample->time_ns);
        if (own.from_ns != run.from_ns)
            scale_slice(batch, slicing, crews, run, slice);
        run = own;
        if (run.weight > 1)
            g_ptr_array_add(slice, sample);
    }
    scale_slice(batch, slicing, crews, run, slice);
}
