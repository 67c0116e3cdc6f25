#include "agent/uplink.h"

#include "agent/collectors.h"
#include "agent/outbox.h"
#include "common/base/clock.h"
#include "common/base/program.h"
#include "common/base/thread.h"
#include "common/profile/message.h"

#include <pthread.h>

#define MIN_RETRY_NS (100 * NS_PER_MS)
#define MAX_RETRY_NS (5 * NS_PER_SECOND)
/* The pause between batches of the backlog grows with the time that the collector takes. */
#define PAUSE_PER_REPLY_TIME 4
#define MIN_PAUSE_NS (50 * NS_PER_MS)
#define MAX_PAUSE_NS (5 * NS_PER_SECOND)

struct uplink {
    struct collectors *collectors;
    struct outbox *outbox;
    pthread_t thread;
    bool thread_started;
    char *last_trouble; /* Logged once, not at each retry. The thread's own. */
};

/* OUTBOX_UNSENT sets the error. */
static enum outbox_outcome offer(struct uplink *uplink, GBytes *batch, GError **error)
{
    struct batch_request request = { .sent_ns = clock_now_ns(CLOCK_REALTIME) };
    request.batch = g_bytes_get_data(batch, &request.batch_bytes);
    g_autoptr(GBytes) message = batch_request_pack(&request);
    struct connection *connection = collectors_current(uplink->collectors);
    g_autoptr(GBytes) reply = connection_request(connection, message, error);
    if (!reply)
        return OUTBOX_UNSENT;

    enum reply_status status;
    g_autofree char *reason = NULL;
    if (!reply_unpack(g_bytes_get_data(reply, NULL), g_bytes_get_size(reply), &status, &reason,
                      error)) {
        g_prefix_error(error, "cannot read the collector's reply: ");
        return OUTBOX_UNSENT;
    }
    if (status == REPLY_STORED || status == REPLY_DUPLICATE)
        return OUTBOX_DELIVERED;
    if (status == REPLY_REFUSED) {
        program_log("the collector refused a batch: %s", reason);
        return OUTBOX_REFUSED;
    }
    error_set(error, ERROR_UNAVAILABLE, "the collector %s: %s",
              status == REPLY_DENIED ? "denies access, so batches wait" : "cannot take batches now",
              reason);
    return OUTBOX_UNSENT;
}

/* If all fail, the error is the first one's, and that one is current again. */
static enum outbox_outcome offer_in_turn(struct uplink *uplink, GBytes *batch, GError **error)
{
    g_autoptr(GError) first = NULL;
    enum outbox_outcome outcome = offer(uplink, batch, &first);
    for (unsigned left = collectors_count(uplink->collectors); outcome == OUTBOX_UNSENT;) {
        const char *url = collectors_fail_over(uplink->collectors);
        if (--left == 0) {
            g_propagate_error(error, g_steal_pointer(&first));
            break;
        }
        outcome = offer(uplink, batch, NULL);
        if (outcome != OUTBOX_UNSENT)
            program_log("failing over to %s: %s", url, first->message);
    }
    return outcome;
}

static enum outbox_outcome deliver(struct uplink *uplink, GBytes *batch)
{
    g_autoptr(GError) error = NULL;
    enum outbox_outcome outcome = offer_in_turn(uplink, batch, &error);
    const char *trouble = error ? error->message : NULL;
    if (g_strcmp0(trouble, uplink->last_trouble) != 0) {
        program_log("%s", trouble ? trouble : "the collector takes batches again");
        g_free(uplink->last_trouble);
        uplink->last_trouble = g_strdup(trouble);
    }
    return outcome;
}

/* Keeps a fleet from acting in step on a collector that has just come back. */
static uint64_t with_jitter(uint64_t time_ns)
{
    return (uint64_t)(g_random_double_range(0.5, 1) * (double)time_ns);
}

static void *deliver_all(void *context)
{
    struct uplink *uplink = context;
    uint64_t retry_ns = MIN_RETRY_NS, fresh_ns = 0, backlog_ns = 0;
    bool is_backlog;
    for (GBytes *batch; (batch = outbox_take(uplink->outbox, fresh_ns, backlog_ns, &is_backlog));) {
        uint64_t start_ns = clock_now_ns(CLOCK_MONOTONIC);
        enum outbox_outcome outcome = deliver(uplink, batch);
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
        outbox_settle(uplink->outbox, outcome);

        if (outcome == OUTBOX_UNSENT) {
            fresh_ns = now_ns + with_jitter(retry_ns);
            backlog_ns = fresh_ns + MIN_PAUSE_NS;
            retry_ns = MIN(2 * retry_ns, MAX_RETRY_NS);
            continue;
        }
        retry_ns = MIN_RETRY_NS;
        uint64_t pause_ns = PAUSE_PER_REPLY_TIME * (now_ns - start_ns);
        if (is_backlog)
            backlog_ns = now_ns + with_jitter(CLAMP(pause_ns, MIN_PAUSE_NS, MAX_PAUSE_NS));
    }
    return NULL;
}

struct uplink *uplink_start(const struct uplink_options *options, GError **error)
{
    AUTO(uplink) uplink = g_new0(struct uplink, 1);
    uplink->collectors = collectors_new(options->urls, options->host, &options->identity, error);
    if (!uplink->collectors)
        return NULL;
    uplink->outbox = outbox_open(options->state_folder, options->spool_bytes, error);
    if (!uplink->outbox)
        return NULL;

    if (!thread_start(&uplink->thread, deliver_all, uplink, error))
        return NULL;
    uplink->thread_started = true;
    return g_steal_pointer(&uplink);
}

struct collectors *uplink_collectors(struct uplink *uplink)
{
    return uplink->collectors;
}

uint64_t uplink_take_drops(struct uplink *uplink)
{
    return outbox_take_drops(uplink->outbox);
}

bool uplink_follows_kill(const struct uplink *uplink)
{
    return outbox_follows_kill(uplink->outbox);
}

void uplink_begin_run(struct uplink *uplink, GBytes *opening)
{
    outbox_begin_run(uplink->outbox, opening);
}

void uplink_send(struct uplink *uplink, GBytes *batch, enum outbox_role role, uint64_t drops)
{
    outbox_put(uplink->outbox, batch, role, drops);
}

static void stop_thread(struct uplink *uplink, uint64_t patience_ns)
{
    if (!uplink->thread_started)
        return;
    outbox_drain(uplink->outbox, patience_ns);
    collectors_abort(uplink->collectors);
    pthread_join(uplink->thread, NULL);
    uplink->thread_started = false;
}

bool uplink_finish(struct uplink *uplink, uint64_t patience_ns, GError **error)
{
    stop_thread(uplink, patience_ns);
    return outbox_close(uplink->outbox, error);
}

void uplink_free(struct uplink *uplink)
{
    if (!uplink)
        return;
    stop_thread(uplink, 0);
    outbox_free(uplink->outbox);
    collectors_free(uplink->collectors);
    g_free(uplink->last_trouble);
    g_free(uplink);
}
