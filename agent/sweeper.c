#include "agent/sweeper.h"

#include "agent/collectors.h"
#include "agent/event_syntax.h"
#include "agent/session.h"
#include "agent/sweep_journal.h"
#include "agent/sweep_policy.h"
#include "common/base/clock.h"
#include "common/base/program.h"
#include "common/base/text.h"
#include "common/profile/batch_codec.h"
#include "schema/limits.h"

#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define MIN_RETRY_NS (100 * NS_PER_MS)
#define MAX_RETRY_NS (4 * NS_PER_SECOND)
#define REFUSED_RETRY_NS NS_PER_MINUTE
/* A comparison tells a change from chance by how a host's batches differ from each other. */
#define BATCHES_PER_SWEEP 8
#define MIN_INTERVAL_NS (250 * NS_PER_MS)

struct sweeper {
    const struct agent_options *options;
    struct uplink *uplink;
    struct collectors *collectors;
    int stop_fd;
    pthread_t poller, worker;
    bool has_poller, has_worker;
    clockid_t worker_clock;

    uint64_t batches; /* Of the sweep that is running. The worker's own. */

    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t changed;
    GArray *reports;          /* Oldest first. While there is an order, the last is its. */
    struct sweep_order order; /* Its id is 0 unless the worker has it to do. */
    bool is_cancelled, is_halted, is_closing;
};

static bool ship(void *context, struct batch *batch, GError **error)
{
    struct sweeper *sweeper = context;
    GBytes *packed = batch_pack(batch, BATCH_WHOLE, error);
    if (!packed)
        return false;
    uplink_send(sweeper->uplink, packed, OUTBOX_OF_SWEEP, 0);
    sweeper->batches++;
    return true;
}

static bool capture(struct sweeper *sweeper, const struct sweep_order *order, GError **error)
{
    /* An order's events are lists, as -e takes them. */
    struct sweep_order split = *order;
    g_autofree char *joined = order->events ? g_strjoinv(",", order->events) : NULL;
    g_auto(GStrv) events = joined ? event_syntax_split(joined) : NULL;
    split.events = events;
    struct capture_request request;
    if (!sweep_policy_admit(sweeper->options, &split, &request, error))
        return false;
    struct batch_options batches = sweeper->options->batches;
    batches.interval_ns =
        MIN(batches.interval_ns, MAX(order->duration_ns / BATCHES_PER_SWEEP, MIN_INTERVAL_NS));
    const struct session_options options = {
        .request = &request,
        .batches = &batches,
        .origin = BATCH_FROM_AGENT,
        .sweep = order->id,
        .sink = ship,
        .sink_context = sweeper,
    };
    AUTO(session) session = session_open(&options, error);
    if (!session)
        return false;
    session_start(session);
    g_autofree char *what = session_describe(session);
    g_autofree char *duration = duration_format(order->duration_ns);
    program_log("sweep %" PRIu64 " takes %s for %s", order->id, what, duration);
    return session_run(session, &sweeper->stop_fd, 1, error);
}

static void report_end(struct sweeper *sweeper, const GError *error)
{
    struct sweep_report *report =
        ARRAY_AT(struct sweep_report, sweeper->reports, sweeper->reports->len - 1);
    g_autofree char *reason =
        g_strndup(error                   ? error->message
                  : sweeper->is_halted    ? "the agent stopped or reloaded during the sweep"
                  : sweeper->is_cancelled ? "cancelled before its time was up"
                                          : "",
                  LIMIT_SWEEP_REASON_BYTES);
    g_free(report->reason);
    report->reason = text_to_utf8(reason);
    report->progress = error || sweeper->is_halted ? SWEEP_FAILED : SWEEP_DONE;
    report->batches = sweeper->batches;
    /* If this fails, the journal still has the order, as one that was cut short. */
    sweep_journal_write(sweeper->options->state_folder, sweeper->reports, NULL);
    program_log("sweep %" PRIu64 " has ended%s%s", sweeper->order.id, *reason ? ": " : "", reason);
    sweep_order_clear(&sweeper->order);
    pthread_cond_broadcast(&sweeper->changed);
    collectors_interrupt_poll(sweeper->collectors, true);
}

static void *work(void *context)
{
    struct sweeper *sweeper = context;
    pthread_mutex_lock(&sweeper->lock);
    while (!sweeper->is_halted) {
        if (!sweeper->order.id) {
            pthread_cond_wait(&sweeper->changed, &sweeper->lock);
            continue;
        }
        g_autoptr(GError) error = NULL;
        sweeper->batches = 0;
        if (sweep_journal_write(sweeper->options->state_folder, sweeper->reports, &error)) {
            pthread_mutex_unlock(&sweeper->lock);
            capture(sweeper, &sweeper->order, &error);
            malloc_trim(0);
            pthread_mutex_lock(&sweeper->lock);
        }
        report_end(sweeper, error);
    }
    pthread_mutex_unlock(&sweeper->lock);
    return NULL;
}

/* False if the order is known, or comes while another runs. */
static bool take_order(struct sweeper *sweeper, struct sweep_order *order)
{
    ARRAY_FOREACH (const struct sweep_report, report, sweeper->reports) {
        if (report->key == order->key)
            return false;
    }
    if (sweeper->order.id || sweeper->is_halted)
        return false;
    if (sweeper->reports->len == LIMIT_SWEEP_REPORTS)
        g_array_remove_index(sweeper->reports, 0);
    const struct sweep_report report = { order->key, SWEEP_RUNNING, 0, g_strdup("") };
    g_array_append_val(sweeper->reports, report);
    eventfd_read(sweeper->stop_fd, &(eventfd_t){ 0 });
    sweeper->is_cancelled = false;
    sweeper->order = *order;
    *order = (struct sweep_order){ 0 };
    pthread_cond_broadcast(&sweeper->changed);
    return true;
}

/* False if there is none. */
static bool cancel_sweep(struct sweeper *sweeper)
{
    if (!sweeper->order.id || sweeper->is_halted)
        return false;
    sweeper->is_cancelled = true;
    eventfd_write(sweeper->stop_fd, 1);
    while (sweeper->order.id && !sweeper->is_halted)
        pthread_cond_wait(&sweeper->changed, &sweeper->lock);
    return true;
}

/* Gives up the lock while it waits. True if there is news to tell the collector at once. */
static bool poll_once(struct sweeper *sweeper, GError **error)
{
    g_autoptr(GBytes) poll = sweep_poll_pack(sweeper->options->batches.labels, sweeper->reports);
    collectors_interrupt_poll(sweeper->collectors, false);
    pthread_mutex_unlock(&sweeper->lock);
    g_autoptr(GBytes) reply = collectors_poll(sweeper->collectors, poll, error);
    pthread_mutex_lock(&sweeper->lock);
    if (!reply)
        return !*error;

    enum poll_answer answer;
    struct sweep_order order = { 0 };
    bool has_news = poll_answer_unpack(reply, &answer, &order, error) &&
                    (answer == POLL_START ? take_order(sweeper, &order)
                                          : answer == POLL_STOP && cancel_sweep(sweeper));
    sweep_order_clear(&order);
    return has_news;
}

/* It logs no trouble with the connection, which is the uplink's too. */
static void *poll_for_orders(void *context)
{
    struct sweeper *sweeper = context;
    pthread_mutex_lock(&sweeper->lock);
    for (uint64_t retry_ns = MIN_RETRY_NS; !sweeper->is_closing;) {
        g_autoptr(GError) error = NULL;
        const bool has_news = poll_once(sweeper, &error);
        retry_ns = error_is(error, ERROR_VERSION) ? REFUSED_RETRY_NS
                   : error                        ? MIN(2 * retry_ns, MAX_RETRY_NS)
                                                  : MIN_RETRY_NS;
        const uint64_t pause_ns = (uint64_t)(g_random_double_range(0.5, 1) * (double)retry_ns);
        if (!has_news && !sweeper->is_closing)
            clock_wait_until(&sweeper->changed, &sweeper->lock,
                             clock_now_ns(CLOCK_MONOTONIC) + pause_ns);
    }
    pthread_mutex_unlock(&sweeper->lock);
    return NULL;
}

struct sweeper *sweeper_start(const struct agent_options *options, struct uplink *uplink,
                              GError **error)
{
    AUTO(sweeper) sweeper = g_new0(struct sweeper, 1);
    sweeper->options = options;
    sweeper->uplink = uplink;
    sweeper->collectors = uplink_collectors(uplink);
    sweeper->reports = sweep_journal_read(options->state_folder);
    pthread_mutex_init(&sweeper->lock, NULL);
    clock_cond_init(&sweeper->changed);
    sweeper->stop_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int cause =
        sweeper->stop_fd < 0 ? errno : pthread_create(&sweeper->worker, NULL, work, sweeper);
    sweeper->has_worker = cause == 0;
    if (cause == 0) {
        pthread_getcpuclockid(sweeper->worker, &sweeper->worker_clock);
        cause = pthread_create(&sweeper->poller, NULL, poll_for_orders, sweeper);
    }
    sweeper->has_poller = cause == 0;
    if (cause == 0)
        return g_steal_pointer(&sweeper);
    error_set(error, ERROR_SYSTEM,
              "cannot start the threads of sweeps: %s; raise the limits on tasks and open files",
              g_strerror(cause));
    return NULL;
}

uint64_t sweeper_cpu_time_ns(const struct sweeper *sweeper)
{
    return clock_now_ns(sweeper->worker_clock);
}

static void announce(struct sweeper *sweeper, bool *flag)
{
    pthread_mutex_lock(&sweeper->lock);
    *flag = true;
    pthread_cond_broadcast(&sweeper->changed);
    pthread_mutex_unlock(&sweeper->lock);
}

void sweeper_halt(struct sweeper *sweeper)
{
    if (!sweeper->has_worker)
        return;
    announce(sweeper, &sweeper->is_halted);
    eventfd_write(sweeper->stop_fd, 1);
    pthread_join(sweeper->worker, NULL);
    sweeper->has_worker = false;
}

void sweeper_free(struct sweeper *sweeper)
{
    if (!sweeper)
        return;
    sweeper_halt(sweeper);
    announce(sweeper, &sweeper->is_closing);
    collectors_abort(sweeper->collectors);
    if (sweeper->has_poller)
        pthread_join(sweeper->poller, NULL);
    if (sweeper->stop_fd >= 0)
        close(sweeper->stop_fd);
    sweep_order_clear(&sweeper->order);
    g_array_unref(sweeper->reports);
    pthread_cond_destroy(&sweeper->changed);
    pthread_mutex_destroy(&sweeper->lock);
    g_free(sweeper);
}
