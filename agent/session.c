#include "agent/session.h"

#include "agent/activity.h"
#include "agent/bpf_object.h"
#include "agent/budget.h"
#include "agent/cpu_stat.h"
#include "agent/events.h"
#include "agent/kernel_symbols.h"
#include "agent/proc_activity.h"
#include "agent/sampler.h"
#include "agent/stack_walk.h"
#include "agent/waker.h"
#include "common/base/clock.h"
#include "common/base/program.h"
#include "common/profile/batch_codec.h"

#include <sys/resource.h>
#include <sys/utsname.h>

/* A record may reach its ring this long after another CPU's later one. */
#define REORDER_NS (2 * NS_PER_MS)

enum {
    TURNS_PER_WATCH = 64, /* So that a storm is seen while its backlog is still being read. */
};

/* Times are CLOCK_MONOTONIC. */
struct session {
    struct session_options options;
    GArray *events; /* struct event_spec */
    struct cgroups *cgroups;
    struct capture *capture;
    struct kernel_unwinder *unwinder; /* Or NULL. */
    struct kernel_symbols *symbols;   /* Or NULL. */
    struct sampler *sampler;
    struct activity *activity;           /* Or NULL. */
    struct proc_activity *proc_activity; /* In its place for one process; or NULL. */
    struct cpu_stat *cpu_stat;
    struct unit_costs costs;
    struct budget *budget;

    uint64_t run, sequence;
    int64_t wall_offset_ns;
    uint64_t started_ns, batch_start_ns, flushed_ns;
    uint64_t cpu_time_ns;      /* Its own, at the start of the batch. */
    uint64_t last_cpu_time_ns; /* As it was last read. */
};

static uint64_t monotonic_ns(void)
{
    return clock_now_ns(CLOCK_MONOTONIC);
}

/* A sweep must not use up the continuous capture's budget, nor the other way round. */
static uint64_t own_cpu_time_ns(struct session *session)
{
    const struct session_options *options = &session->options;
    uint64_t all_ns =
        clock_now_ns(options->sweep ? CLOCK_THREAD_CPUTIME_ID : CLOCK_PROCESS_CPUTIME_ID);
    uint64_t others_ns =
        options->others_cpu_time_ns ? options->others_cpu_time_ns(options->sink_context) : 0;
    /* The two clocks are not read at the same instant. */
    session->last_cpu_time_ns = MAX(session->last_cpu_time_ns, all_ns - MIN(all_ns, others_ns));
    return session->last_cpu_time_ns;
}

/* Each event, CPU and thread takes a descriptor, and the capture sizes its caches by the limit. */
static void raise_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

/* The idle task's time is of no interest, but a tracepoint that fires in it is. */
static bool has_tracepoint(GArray *events)
{
    ARRAY_FOREACH (struct event_spec, event, events) {
        if (event->attr.type == PERF_TYPE_TRACEPOINT)
            return true;
    }
    return false;
}

/* Without the kernel's samples these events would open, and then never count. */
static bool check_user_events(GArray *events, GError **error)
{
    ARRAY_FOREACH (struct event_spec, event, events) {
        if (event->needs_kernel || (event->attr.type == PERF_TYPE_SOFTWARE &&
                                    (event->attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                                     event->attr.config == PERF_COUNT_SW_CPU_MIGRATIONS)))
            return fail(error, ERROR_PERMISSION,
                        "no permission to sample %s in the kernel; run as root or "
                        "with CAP_PERFMON, or set sysctl kernel.perf_event_paranoid to 1",
                        event->name);
    }
    return true;
}

static bool open_sampler(struct session *session, GError **error)
{
    const struct session_options *options = &session->options;
    const struct sampler_options sampler_options = {
        .request = options->request,
        .events = session->events,
        .features = kernel_probe_features(),
        .pid = options->pid,
        .starts_at_exec = options->starts_at_exec,
        .cgroup_mount_point = cgroups_mount_point(session->cgroups),
        .counts_faults = !session->activity,
        .counts_passes = options->request->budget > 0 && !options->request->is_idle,
        .costs = &session->costs,
        .capture = session->capture,
        .unwinder = session->unwinder,
    };
    if (options->request->cgroups && !sampler_options.cgroup_mount_point)
        return fail(error, ERROR_SYSTEM,
                    "--cgroup needs the cgroup hierarchy, which is not mounted; mount cgroup2");
    session->sampler = sampler_open(&sampler_options, error);
    if (!session->sampler || sampler_options.features.kernel_samples)
        return session->sampler;
    if (!check_user_events(session->events, error))
        return false;
    program_log("time in the kernel is left out; to include it, run as root or with "
                "CAP_PERFMON, or set sysctl kernel.perf_event_paranoid to 1");
    return true;
}

/* Without eBPF a batch still has the sums of its faults, from perf's counters. */
static bool open_activity(struct session *session, GError **error)
{
    const struct session_options *options = &session->options;
    if (options->request->is_idle)
        return true;
    const struct capture_request *request = options->request;
    const struct activity_options wanted = { .capture = session->capture,
                                             .syscalls = request->syscalls,
                                             .counts_waits =
                                                 request->off_cpu && request->budget > 0,
                                             .pid = options->pid };
    const uint64_t plain_ns = wanted.syscalls ? calibration_time_call() : 0;
    session->activity = activity_open(&wanted, wanted.syscalls ? error : NULL);
    const uint64_t probed_ns = wanted.syscalls ? calibration_time_call() : 0;
    if (probed_ns > plain_ns)
        session->costs.probe_ns = (probed_ns - plain_ns + 1) / 2; /* As it begins, and returns. */
    if (session->activity || !wanted.syscalls)
        return true;
    g_prefix_error(error, "cannot count system calls: ");
    return false;
}

static void calibrate(struct session *session)
{
    const struct capture_request *request = session->options.request;
    session->costs = calibration_measure();
    if (has_tracepoint(session->events) && !request->is_idle)
        calibration_measure_tracepoints(&session->costs, request->budget > 0);
    bool has_steps = false, has_copies = false;
    ARRAY_FOREACH (const struct event_spec, event, session->events) {
        has_steps |= event->probe.is_stepped;
        has_copies |= stack_walk_choose(request, event, session->unwinder) == STACK_WALK_COPY;
    }
    if (has_copies)
        calibration_measure_stack_copy(&session->costs,
                                       (uint32_t)stack_walk_ring_bytes(STACK_WALK_COPY, request));
    if (has_steps)
        calibration_measure_single_step(&session->costs);
}

static struct session *open_parts(const struct session_options *options, GError **error)
{
    raise_file_limit();
    AUTO(session) session = g_new0(struct session, 1);
    session->options = *options;
    session->events = events_resolve(options->request, kernel_max_frequency_hz(), error);
    if (!session->events ||
        !stack_walk_prepare(options->request, session->events, &session->unwinder, error))
        return NULL;
    session->symbols = has_tracepoint(session->events) ? NULL : kernel_symbols_open();
    session->cgroups = cgroups_new("/proc");
    session->capture = capture_new(&(struct capture_options){
        .proc_dir = "/proc",
        .host_root = options->request->host_root ? options->request->host_root : "/",
        .cgroups = session->cgroups,
        .scope = (const char *const *)options->request->cgroups,
        .kernel_namer = kernel_symbols_namer(session->symbols),
        .only_cgroups = (const char *const *)options->request->only_cgroups,
        .only_cids = (const char *const *)options->request->only_cids,
        .skip_idle = !has_tracepoint(session->events),
    });
    capture_set_machine(session->capture, HOST_IS_X86_64 ? "x86_64" : NULL);
    calibrate(session);
    /* In this order, so that the kernel's types and kallsyms are never both in memory. */
    if (!open_activity(session, error) || !open_sampler(session, error))
        return NULL;
    session->run = ((uint64_t)g_random_int() << 32 | g_random_int()) >> 1;
    return g_steal_pointer(&session);
}

struct session *session_open(const struct session_options *options, GError **error)
{
    bpf_objects_begin();
    struct session *session = open_parts(options, error);
    bpf_objects_end();
    return session;
}

void session_start(struct session *session)
{
    session->cpu_stat =
        cpu_stat_new(session->cgroups, (const char *const *)session->options.request->cgroups);
    if (session->activity)
        activity_start(session->activity);
    else if (session->options.pid)
        session->proc_activity = proc_activity_new(session->capture, session->options.pid);
    session->started_ns = session->batch_start_ns = session->flushed_ns = monotonic_ns();
    session->cpu_time_ns = own_cpu_time_ns(session);
    const struct capture_request *request = session->options.request;
    const struct budget_options budget = { .share = request->is_idle ? 0 : request->budget,
                                           .events = session->events,
                                           .capture = session->capture,
                                           .sampler = session->sampler,
                                           .activity = session->activity,
                                           .syscalls = request->syscalls,
                                           .sweep = session->options.sweep,
                                           .costs = &session->costs };
    session->budget = budget_new(&budget, session->cpu_time_ns);
    sampler_enable(session->sampler, !session->options.request->is_idle);
}

/* Follows steps of the wall clock but not the jitter of reading it, so that batches join up. */
static void update_wall_offset(struct session *session)
{
    uint64_t before_ns = monotonic_ns(), wall_ns = clock_now_ns(CLOCK_REALTIME);
    int64_t offset_ns = (int64_t)(wall_ns - before_ns);
    int64_t doubt_ns = (int64_t)(monotonic_ns() - before_ns + NS_PER_MS);
    if (ABS(offset_ns - session->wall_offset_ns) > doubt_ns)
        session->wall_offset_ns = offset_ns;
}

static uint64_t whole_microseconds(uint64_t time_ns)
{
    return time_ns - time_ns % NS_PER_US;
}

static void set_times(const struct session *session, struct batch *batch, uint64_t end_ns)
{
    struct batch_header *header = &batch->header;
    uint64_t offset_ns = (uint64_t)session->wall_offset_ns;
    int64_t wall_start_ns = (int64_t)(session->batch_start_ns + offset_ns);
    header->start_ns = whole_microseconds((uint64_t)MAX(wall_start_ns, 0));
    header->end_ns = whole_microseconds(end_ns + offset_ns);
    ARRAY_FOREACH (struct sample, sample, batch->samples) {
        sample->time_ns = whole_microseconds(sample->time_ns);
        header->start_ns = MIN(header->start_ns, sample->time_ns);
        header->end_ns = MAX(header->end_ns, sample->time_ns);
    }
}

static void set_identity(const struct session *session, struct batch *batch)
{
    const struct batch_options *batches = session->options.batches;
    struct utsname system = { 0 };
    uname(&system);
    struct batch_header *header = &batch->header;
    header->host = batch_intern(batch, batches->host);
    header->run = session->run;
    header->sweep = session->options.sweep;
    header->sequence = session->sequence;
    header->budget_ppm = (uint32_t)(session->options.request->budget * 1e6 + 0.5);
    header->origin = session->options.origin;
    header->interval_ns = header->origin == BATCH_FROM_AGENT ? batches->interval_ns : 0;
    header->version = batch_intern(batch, program_version());
    header->kernel = batch_intern(batch, system.release);
    for (char **pair = batches->labels; *pair; pair += 2)
        batch_set_label(batch, pair[0], pair[1]);
}

struct batch *session_opening(struct session *session)
{
    update_wall_offset(session);
    struct batch *batch = batch_new(NULL);
    set_identity(session, batch);
    batch->header.run ^= 1; /* With the id of the first batch, it could be stored in its place. */
    set_times(session, batch, session->batch_start_ns);
    return batch;
}

static bool end_batch(struct session *session, bool is_final, GError **error)
{
    update_wall_offset(session);
    if (session->activity)
        activity_read_interval(session->activity, is_final ? UINT64_MAX : session->flushed_ns);
    else if (session->proc_activity)
        proc_activity_read(session->proc_activity, session->flushed_ns);
    budget_scale(session->budget, session->batch_start_ns, session->flushed_ns);
    AUTO(batch) batch = capture_take_batch(session->capture, session->wall_offset_ns);
    set_identity(session, batch);
    session->sequence++;
    set_times(session, batch, session->flushed_ns);
    batch->header.is_final = is_final;
    sampler_account(session->sampler, batch);
    cpu_stat_account(session->cpu_stat, !session->options.pid, batch);
    if (session->activity)
        activity_account(session->activity, &session->costs, batch);
    budget_account(session->budget, batch, session->wall_offset_ns);
    if (!is_final) {
        budget_review(session->budget, batch, own_cpu_time_ns(session));
        sampler_revive(session->sampler, batch);
    }

    uint64_t cpu_time_ns = own_cpu_time_ns(session);
    batch->stats.agent_cpu_ns = cpu_time_ns - session->cpu_time_ns;
    batch->stats.agent_memory_bytes = kernel_resident_bytes();
    session->cpu_time_ns = cpu_time_ns;
    session->batch_start_ns = session->flushed_ns;
    return session->options.sink(session->options.sink_context, batch, error);
}

static bool end_batch_if_full(struct session *session, uint64_t until_ns, GError **error)
{
    const struct batch *batch = capture_open_batch(session->capture);
    if (!batch->samples->len || !batch_is_full(batch))
        return true;
    uint64_t last_ns = ARRAY_AT(struct sample, batch->samples, batch->samples->len - 1)->time_ns;
    session->flushed_ns = MAX(session->flushed_ns, MIN(last_ns, until_ns));
    return end_batch(session, false, error);
}

/* Moves the records up to this time from the rings into batches. The rings may hold several. */
static bool collect(struct session *session, uint64_t until_ns, GError **error)
{
    sampler_begin_drain(session->sampler);
    for (unsigned turns = 0; sampler_drain_some(session->sampler);) {
        if (!end_batch_if_full(session, until_ns, error))
            return false;
        if (++turns % TURNS_PER_WATCH == 0)
            budget_watch(session->budget, own_cpu_time_ns(session));
    }
    session->flushed_ns = MAX(session->flushed_ns, until_ns);
    capture_flush(session->capture, session->flushed_ns);
    budget_note_flush(session->budget, session->flushed_ns);
    if (session->activity)
        activity_read_exits(session->activity, session->flushed_ns);
    budget_watch(session->budget, own_cpu_time_ns(session));
    return end_batch_if_full(session, until_ns, error);
}

static void follow_cgroups(struct session *session)
{
    g_autoptr(GError) error = NULL;
    if (!sampler_follow_cgroups(session->sampler, &error))
        program_log("cannot follow a change of cgroups: %s", error->message);
}

/* Turns the events off, and ends a batch with all that they wrote. */
static bool wind_down(struct session *session, bool is_final, GError **error)
{
    sampler_enable(session->sampler, false);
    if (!collect(session, monotonic_ns(), error))
        return false;
    capture_flush(session->capture, UINT64_MAX);
    capture_count_waits(session->capture, session->flushed_ns, true);
    return end_batch(session, is_final, error);
}

static bool end_interval(struct session *session, struct waker *waker, GError **error)
{
    if (!sampler_has_stale_cpus(session->sampler)) {
        capture_count_waits(session->capture, session->flushed_ns, false);
        if (!end_batch(session, false, error))
            return false;
        follow_cgroups(session);
        return true;
    }
    if (!wind_down(session, false, error) || !sampler_reopen(session->sampler, error))
        return false;
    waker_renew(waker);
    sampler_enable(session->sampler, !session->options.request->is_idle);
    program_log("following a change in the CPUs that are online");
    return true;
}

static bool confirms_stop(const struct session_options *options)
{
    return !options->confirm_stop || options->confirm_stop(options->sink_context);
}

static bool run_intervals(struct session *session, struct waker *waker, GError **error)
{
    uint64_t interval_ns = session->options.batches->interval_ns;
    uint64_t duration_ns = session->options.request->duration_ns;
    uint64_t stop_ns = duration_ns ? session->started_ns + duration_ns : UINT64_MAX;
    uint64_t due_ns = session->started_ns + interval_ns;
    for (;;) {
        const uint64_t budget_ns = budget_due_ns(session->budget);
        const uint64_t look_ns = MIN(budget_ns, stop_ns);
        const struct wakeup wakeup = waker_wait(waker, MIN(due_ns, look_ns));
        if (wakeup.has_cgroups)
            follow_cgroups(session);
        uint64_t now_ns = monotonic_ns();
        if ((wakeup.has_stop && confirms_stop(&session->options)) || now_ns >= stop_ns)
            return true;
        if (wakeup.has_only_sideband && now_ns < due_ns)
            continue;
        if (!collect(session, now_ns - REORDER_NS, error))
            return false;
        if (now_ns < due_ns)
            continue;
        if (!end_interval(session, waker, error))
            return false;
        due_ns += ((now_ns - due_ns) / interval_ns + 1) * interval_ns;
    }
}

bool session_run(struct session *session, const int *stop_fds, size_t stop_fd_count, GError **error)
{
    AUTO(waker) waker = waker_new(session->sampler, stop_fds, stop_fd_count);
    if (run_intervals(session, waker, error))
        return wind_down(session, true, error);
    sampler_enable(session->sampler, false);
    return false;
}

char *session_describe(const struct session *session)
{
    if (session->options.request->is_idle)
        return g_strdup("only during sweeps");
    GString *text = g_string_new(NULL);
    ARRAY_FOREACH (struct event_spec, event, session->events)
        g_string_append_printf(text, "%s%s %s %llu%s", text->len ? ", " : "", event->name,
                               event->attr.freq ? "at" : "with period",
                               (unsigned long long)event->attr.sample_period,
                               event->attr.freq ? " Hz" : "");
    char **globs = session->options.request->cgroups;
    for (char **glob = globs; glob && *glob; glob++)
        g_string_append_printf(text, " %s %s", glob == globs ? "in" : "and", *glob);
    return g_string_free(text, false);
}

void session_free(struct session *session)
{
    if (!session)
        return;
    budget_free(session->budget);
    cpu_stat_free(session->cpu_stat);
    activity_free(session->activity);
    proc_activity_free(session->proc_activity);
    sampler_free(session->sampler);
    capture_free(session->capture);
    kernel_symbols_free(session->symbols);
    kernel_unwinder_free(session->unwinder);
    cgroups_free(session->cgroups);
    if (session->events)
        g_array_unref(session->events);
    g_free(session);
}
