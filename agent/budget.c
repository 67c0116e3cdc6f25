#include "agent/budget.h"

#include "agent/events.h"
#include "agent/governor.h"
#include "agent/missed_waits.h"
#include "agent/pauses.h"
#include "common/base/program.h"

#define RETRY_NS NS_PER_SECOND

/* Each event has a tap after these. Those of a set use the first one's. */
enum {
    TAP_SIDEBAND,
    TAP_SYSCALLS,
    TAP_EXITS,
    TAP_SCOPE, /* The kernel keeping to --cgroup. While it is limited, the agent does that. */
    TAP_EVENTS,
};

enum {
    SIDEBAND_WORK = 4, /* The agent's for a fork or a mapping, in samples. */
    SLICE_WORK = 4,    /* For a sample in a slice, whose caches are cold. */
};

/* What has been done with a tap. */
struct valve {
    const char *name;
    GArray *pauses;
    uint64_t retry_ns; /* If it could not be resumed. */
    bool was_limited, was_rationed;
    bool has_waits; /* It has the off-cpu event. */
};

struct budget {
    struct budget_options options;
    struct governor governor;
    GArray *taps, *valves; /* In the same order. */
    unsigned *event_taps;
    uint64_t measured_ns;
    GHashTable *unfollowed;          /* For missed_waits_choose(). */
    uint64_t flushed_ns, thinned_ns; /* The latter is 0 once all from before it is measured. */
    uint64_t waits_end_ns; /* Unless 0, the open waits end here, once the records reach it. */
};

static struct tap *tap_at(const struct budget *budget, unsigned index)
{
    return ARRAY_AT(struct tap, budget->taps, index);
}

static struct valve *valve_at(const struct budget *budget, unsigned index)
{
    return ARRAY_AT(struct valve, budget->valves, index);
}

/* A sweep shares its log with the continuous capture. */
G_GNUC_PRINTF(2, 3) static void log_change(const struct budget *budget, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (budget->options.sweep)
        program_log("sweep %" G_GUINT64_FORMAT ": %s", budget->options.sweep, text);
    else
        program_log("%s", text);
}

static void set_toll(struct budget *budget, unsigned index, uint64_t kernel_ns, uint64_t work)
{
    tap_at(budget, index)->toll.kernel_ns = kernel_ns;
    tap_at(budget, index)->toll.work = work;
}

/* Also brings the tolls up to date. */
static struct spending measure(struct budget *budget, uint64_t agent_ns)
{
    const struct budget_options *options = &budget->options;
    const struct sampler_work work = sampler_measure_work(options->sampler);
    set_toll(budget, TAP_SIDEBAND, work.sideband_ns, SIDEBAND_WORK * work.sideband_records);
    set_toll(budget, TAP_SCOPE, work.scope_ns, 0);
    if (options->activity) {
        const struct activity_work probes =
            activity_measure_work(options->activity, options->costs);
        set_toll(budget, TAP_SYSCALLS, probes.syscall_ns, 0);
        set_toll(budget, TAP_EXITS, probes.exit_ns, probes.exits);
    }
    for (unsigned i = 0; i < options->events->len; i++) {
        if (valve_at(budget, TAP_EVENTS + i)->has_waits)
            set_toll(budget, TAP_EVENTS + i, work.switch_ns, work.switches);
        else
            set_toll(budget, TAP_EVENTS + i, 0, 0);
        struct toll *toll = &tap_at(budget, budget->event_taps[i])->toll;
        toll->kernel_ns += work.events[i].kernel_ns;
        toll->work += SLICE_WORK * work.events[i].samples;
    }
    const bool has_backlog = budget->thinned_ns > 0;
    if (budget->flushed_ns >= budget->thinned_ns)
        budget->thinned_ns = 0;
    budget->measured_ns = clock_now_ns(CLOCK_MONOTONIC);
    return (struct spending){ .now_ns = budget->measured_ns,
                              .samples = work.samples,
                              .sampling_ns = work.sampling_ns,
                              .agent_ns = agent_ns,
                              .has_backlog = has_backlog };
}

static void add_tap(struct budget *budget, struct tap tap, struct valve valve)
{
    valve.pauses = ARRAY_NEW(struct pause);
    g_array_append_val(budget->taps, tap);
    g_array_append_val(budget->valves, valve);
}

struct budget *budget_new(const struct budget_options *options, uint64_t agent_ns)
{
    struct budget *budget = g_new0(struct budget, 1);
    budget->options = *options;
    budget->unfollowed = g_hash_table_new(NULL, NULL);
    budget->taps = ARRAY_NEW(struct tap);
    budget->valves = ARRAY_NEW(struct valve);
    add_tap(budget, (struct tap){ 0 }, (struct valve){ .name = "fork, exec and mmap records" });
    add_tap(budget, (struct tap){ .is_silent = options->syscalls },
            (struct valve){ .name = "--syscalls" });
    add_tap(budget, (struct tap){ 0 }, (struct valve){ .name = "the naming of brief threads" });
    add_tap(budget, (struct tap){ 0 }, (struct valve){ .name = "--cgroup" });
    budget->event_taps = g_new(unsigned, options->events->len);
    for (unsigned i = 0; i < options->events->len; i++) {
        const struct event_spec *event = ARRAY_AT(struct event_spec, options->events, i);
        budget->event_taps[i] = TAP_EVENTS + sampler_set_of(options->sampler, i);
        add_tap(budget, (struct tap){ 0 },
                (struct valve){ .name = event->name, .has_waits = event->is_off_cpu });
        tap_at(budget, budget->event_taps[i])->is_silent |=
            event->trace_format || event_has_hits(event);
    }
    const struct spending spending = measure(budget, agent_ns);
    governor_init(&budget->governor, options->share, sampler_max_thinning(options->sampler),
                  budget->taps, &spending);
    return budget;
}

void budget_free(struct budget *budget)
{
    if (!budget)
        return;
    ARRAY_FOREACH (struct valve, valve, budget->valves)
        g_array_unref(valve->pauses);
    g_array_unref(budget->valves);
    g_array_unref(budget->taps);
    g_hash_table_unref(budget->unfollowed);
    g_free(budget->event_taps);
    g_free(budget);
}

static void pause_tap(const struct budget_options *options, unsigned index)
{
    if (index == TAP_SIDEBAND)
        sampler_pause(options->sampler, SAMPLER_SIDEBAND);
    else if (index >= TAP_EVENTS)
        sampler_pause(options->sampler, index - TAP_EVENTS);
    else
        activity_pause(options->activity, index == TAP_EXITS ? ACTIVITY_EXITS : ACTIVITY_SYSCALLS);
}

static bool resume_tap(const struct budget_options *options, unsigned index, double slice_ns,
                       GError **error)
{
    if (index == TAP_SIDEBAND)
        return sampler_resume(options->sampler, SAMPLER_SIDEBAND, slice_ns, error);
    if (index >= TAP_EVENTS)
        return sampler_resume(options->sampler, index - TAP_EVENTS, slice_ns, error);
    return activity_resume(options->activity,
                           index == TAP_EXITS ? ACTIVITY_EXITS : ACTIVITY_SYSCALLS, error);
}

static void turn_valve(struct budget *budget, unsigned index)
{
    struct valve *valve = valve_at(budget, index);
    const uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    if (!pauses_last(valve->pauses)) {
        pauses_begin(valve->pauses, now_ns);
        pause_tap(&budget->options, index);
        ration_delay(&tap_at(budget, index)->ration,
                     (double)(clock_now_ns(CLOCK_MONOTONIC) - now_ns));
        budget->waits_end_ns = valve->has_waits ? now_ns : budget->waits_end_ns;
        return;
    }
    if (now_ns < valve->retry_ns || (valve->has_waits && budget->waits_end_ns))
        return;
    g_autoptr(GError) error = NULL;
    struct ration *ration = &tap_at(budget, index)->ration;
    if (resume_tap(&budget->options, index, ration->slice_ns, &error)) {
        /* The passes so far are not the slice's. */
        sampler_measure_work(budget->options.sampler);
        const uint64_t resumed_ns = clock_now_ns(CLOCK_MONOTONIC);
        ration_delay(ration, (double)(resumed_ns - budget->measured_ns));
        pauses_end(valve->pauses, resumed_ns, ration->cycle_ns, ration->slice_ns);
        valve->retry_ns = 0;
        return;
    }
    if (!valve->retry_ns)
        log_change(budget, "cannot resume %s yet: %s", valve->name, error->message);
    valve->retry_ns = now_ns + RETRY_NS;
}

static void note_limit(struct budget *budget, unsigned index, bool is_limited)
{
    const struct budget_options *options = &budget->options;
    struct valve *valve = valve_at(budget, index);
    valve->was_limited = is_limited;
    log_change(budget,
               is_limited ? "pausing %s for part of the time, to keep to the budget"
                          : "no longer pausing %s",
               valve->name);
    if (index != TAP_SIDEBAND)
        return;
    capture_set_doubtful(options->capture, is_limited);
    if (options->activity)
        activity_pool_strangers(options->activity, is_limited);
}

static void obey_tap(struct budget *budget, unsigned index)
{
    struct tap *tap = tap_at(budget, index);
    struct valve *valve = valve_at(budget, index);
    if (tap->ration.is_paused != pauses_last(valve->pauses)) {
        const uint64_t before_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
        turn_valve(budget, index);
        tap->toll.agent_ns += clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    }
    if (tap->ration.is_limited != valve->was_limited)
        note_limit(budget, index, tap->ration.is_limited);
    const bool is_rationed = ration_is_in_storm(&tap->ration);
    if (index >= TAP_EVENTS && is_rationed != valve->was_rationed)
        sampler_set_rationed(budget->options.sampler, index - TAP_EVENTS, is_rationed);
    valve->was_rationed = is_rationed;
}

/* Samples go on either way, so it does not go by slices: each move would cut a period short. */
static void obey_scope(struct budget *budget)
{
    struct valve *valve = valve_at(budget, TAP_SCOPE);
    const bool is_limited = tap_at(budget, TAP_SCOPE)->ration.is_limited;
    if (is_limited == valve->was_limited || budget->measured_ns < valve->retry_ns)
        return;
    g_autoptr(GError) error = NULL;
    if (!sampler_set_wide(budget->options.sampler, is_limited, &error)) {
        if (!valve->retry_ns)
            log_change(budget, "cannot move the events of %s yet: %s", valve->name, error->message);
        valve->retry_ns = budget->measured_ns + RETRY_NS;
        return;
    }
    valve->was_limited = is_limited;
    valve->retry_ns = 0;
    if (is_limited)
        pauses_begin(valve->pauses, budget->measured_ns);
    else
        pauses_end(valve->pauses, budget->measured_ns, 0, 0);
    log_change(
        budget,
        is_limited
            ? "filtering %s in the agent, to keep to the budget while context switches are many"
            : "filtering %s in the kernel again",
        valve->name);
}

static void obey(struct budget *budget, uint64_t old_thinning)
{
    const uint64_t thinning = budget->governor.thinning;
    sampler_thin(budget->options.sampler, thinning);
    if (thinning != old_thinning) {
        budget->thinned_ns = thinning > old_thinning ? clock_now_ns(CLOCK_MONOTONIC) : 0;
        if (MIN(thinning, old_thinning) == 1)
            log_change(budget, thinning == 1
                                   ? "back at the rate that was asked for"
                                   : "thinning the samples, to keep to the budget and lose none");
    }
    for (unsigned i = 0; i < budget->taps->len; i++) {
        if (i != TAP_SCOPE)
            obey_tap(budget, i);
    }
    obey_scope(budget);
    sampler_steer(budget->options.sampler);
}

void budget_watch(struct budget *budget, uint64_t agent_ns)
{
    if (budget->options.share == 0)
        return;
    const uint64_t thinning = budget->governor.thinning;
    const struct spending spending = measure(budget, agent_ns);
    governor_watch(&budget->governor, &spending);
    obey(budget, thinning);
}

void budget_review(struct budget *budget, const struct batch *batch, uint64_t agent_ns)
{
    if (budget->options.share == 0)
        return;
    const uint64_t thinning = budget->governor.thinning;
    const struct spending spending = measure(budget, agent_ns);
    governor_review(&budget->governor, &spending,
                    loss_drop_rate(&batch->stats.lost, batch->samples->len));
    obey(budget, thinning);
}

uint64_t budget_due_ns(const struct budget *budget)
{
    return budget->options.share > 0 ? governor_due_ns(&budget->governor) : UINT64_MAX;
}

void budget_note_flush(struct budget *budget, uint64_t flushed_ns)
{
    budget->flushed_ns = flushed_ns;
    if (!budget->waits_end_ns || flushed_ns < budget->waits_end_ns)
        return;
    /* No record will say when those threads woke. */
    capture_count_waits(budget->options.capture, budget->waits_end_ns, true);
    budget->waits_end_ns = 0;
}

static void scale_set(const struct budget *budget, struct slicing slicing)
{
    const struct budget_options *options = &budget->options;
    g_autofree struct sliced_event *events = g_new(struct sliced_event, options->events->len);
    for (unsigned i = 0; i < options->events->len; i++)
        events[i] = (struct sliced_event){
            .is_included = sampler_set_of(options->sampler, i) == slicing.set,
            .hit_ns = (double)sampler_hit_ns(options->sampler, i),
        };
    slicing.events = events;
    slices_scale(capture_open_batch(options->capture), &slicing);
}

void budget_scale(struct budget *budget, uint64_t start_ns, uint64_t end_ns)
{
    const struct budget_options *options = &budget->options;
    /* While the periods still say how many hits there were. */
    const struct sampler_work work = sampler_measure_work(options->sampler);
    for (unsigned set = 0; set < options->events->len; set++) {
        const struct valve *valve = valve_at(budget, TAP_EVENTS + set);
        if (valve->pauses->len > 0)
            scale_set(budget, (struct slicing){ .set = set,
                                                .pauses = valve->pauses,
                                                .pass_costs = work.slice_passes,
                                                .sample_ns = (double)work.sample_ns,
                                                .start_ns = start_ns,
                                                .end_ns = end_ns });
        if (!valve->has_waits || !options->activity)
            continue;
        GHashTable *threads = activity_blocked_threads(options->activity);
        missed_waits_choose(threads, budget->unfollowed,
                            pauses_within_ns(valve->pauses, start_ns, end_ns) > 0);
        missed_waits_make_up(options->capture, set, threads, end_ns);
    }
}

void budget_account(struct budget *budget, struct batch *batch, int64_t wall_offset_ns)
{
    const uint64_t start_ns = batch->header.start_ns - (uint64_t)wall_offset_ns;
    const uint64_t end_ns = batch->header.end_ns - (uint64_t)wall_offset_ns;
    for (unsigned i = 0; i < budget->options.events->len; i++)
        ARRAY_AT(struct batch_event, batch->events, i)->paused_ns =
            pauses_within_ns(valve_at(budget, budget->event_taps[i])->pauses, start_ns, end_ns);
    uint64_t *const totals_ns[] = { [TAP_SIDEBAND] = &batch->stats.sideband_paused_ns,
                                    [TAP_SYSCALLS] = &batch->stats.syscalls_paused_ns,
                                    [TAP_EXITS] = &batch->stats.exits_paused_ns,
                                    [TAP_SCOPE] = &batch->stats.filter_paused_ns };
    for (unsigned i = 0; i < G_N_ELEMENTS(totals_ns); i++)
        *totals_ns[i] = pauses_within_ns(valve_at(budget, i)->pauses, start_ns, end_ns);
    /* Without eBPF, perf's counters give the faults, and those cannot be filtered. */
    batch->stats.scope_paused_ns = budget->options.activity ? 0 : batch->stats.filter_paused_ns;
    ARRAY_FOREACH (struct valve, valve, budget->valves)
        pauses_forget(valve->pauses, end_ns);
}
