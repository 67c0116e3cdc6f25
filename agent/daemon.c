#include "agent/daemon.h"

#include "agent/collectors.h"
#include "agent/privileges.h"
#include "agent/session.h"
#include "agent/stop_signals.h"
#include "agent/sweeper.h"
#include "agent/uplink.h"
#include "common/base/clock.h"
#include "common/base/program.h"
#include "common/base/readiness.h"
#include "common/profile/batch_codec.h"

#include <signal.h>

#define FINISH_PATIENCE_NS (5 * NS_PER_SECOND)
#define RELOAD_PATIENCE_NS (200 * NS_PER_MS) /* Nothing is sampled meanwhile. */

/* A capture, and the settings that it borrows. */
struct generation {
    struct agent_options options;
    struct session *session;
};

struct daemon {
    char **arguments;
    int signal_fd;
    bool reloads;
    struct generation *current;
    struct generation *next; /* Open, and waiting for the current one to end; or NULL. */
    struct uplink *uplink;
    struct sweeper *sweeper; /* Comes and goes with the uplink. */
};

static void generation_free(struct generation *generation)
{
    if (!generation)
        return;
    session_free(generation->session);
    agent_options_clear(&generation->options);
    g_free(generation);
}
DEFINE_AUTO(generation)

static struct generation *read_settings(char **arguments, GError **error)
{
    AUTO(generation) generation = g_new0(struct generation, 1);
    if (!agent_options_parse(&generation->options, arguments, error))
        return NULL;
    return g_steal_pointer(&generation);
}

/* A batch that cannot be packed leaves a gap in the sequence, and the agent carries on. */
static bool ship(void *context, struct batch *batch, G_GNUC_UNUSED GError **error)
{
    const struct daemon *daemon = context;
    batch->header.follows_kill = uplink_follows_kill(daemon->uplink);
    batch->stats.dropped_batches = uplink_take_drops(daemon->uplink);
    g_autoptr(GError) cause = NULL;
    GBytes *packed = batch_pack(batch, BATCH_WHOLE, &cause);
    if (packed)
        uplink_send(daemon->uplink, packed, batch->header.is_final ? OUTBOX_FINAL : OUTBOX_OF_RUN,
                    batch->stats.dropped_batches);
    else
        program_log("dropped a batch: %s", cause->message);
    return true;
}

static uint64_t sweeps_cpu_time_ns(void *context)
{
    const struct daemon *daemon = context;
    return sweeper_cpu_time_ns(daemon->sweeper);
}

static bool confirm_stop(void *context);

static bool open_session(struct daemon *daemon, struct generation *generation, GError **error)
{
    const struct session_options options = {
        .request = &generation->options.capture,
        .batches = &generation->options.batches,
        .origin = BATCH_FROM_AGENT,
        .sink = ship,
        .confirm_stop = confirm_stop,
        .others_cpu_time_ns = sweeps_cpu_time_ns,
        .sink_context = daemon,
    };
    generation->session = session_open(&options, error);
    return generation->session;
}

/* A reload ends the capture only once the next one is known to work. */
static bool confirm_stop(void *context)
{
    struct daemon *daemon = context;
    bool from_terminal;
    if (stop_signals_take(daemon->signal_fd, &from_terminal) != SIGHUP || !daemon->reloads)
        return true;
    g_autoptr(GError) error = NULL;
    AUTO(generation) next = read_settings(daemon->arguments, &error);
    if (next && open_session(daemon, next, &error))
        daemon->next = g_steal_pointer(&next);
    else
        program_log("keeping the old settings: %s", error->message);
    return daemon->next;
}

static bool start_uplink(struct daemon *daemon, const struct agent_options *options, GError **error)
{
    const struct uplink_options uplink_options = {
        .urls = options->collector_urls,
        .host = options->batches.host,
        .identity = options->identity,
        .state_folder = options->state_folder,
        .spool_bytes = options->spool_bytes,
    };
    daemon->uplink = uplink_start(&uplink_options, error);
    daemon->sweeper = daemon->uplink ? sweeper_start(options, daemon->uplink, error) : NULL;
    if (!daemon->sweeper)
        g_clear_pointer(&daemon->uplink, uplink_free);
    return daemon->uplink;
}

static bool finish_uplink(struct daemon *daemon, uint64_t patience_ns, GError **error)
{
    sweeper_halt(daemon->sweeper);
    bool kept_all = uplink_finish(daemon->uplink, patience_ns, error);
    g_clear_pointer(&daemon->sweeper, sweeper_free);
    g_clear_pointer(&daemon->uplink, uplink_free);
    return kept_all;
}

static void start_sampling(const struct daemon *daemon, const char *prefix)
{
    const struct generation *generation = daemon->current;
    session_start(generation->session);
    /* Without it, a run that is killed in its first interval would leave no trace, and no gap. */
    AUTO(batch) opening = session_opening(generation->session);
    opening->header.follows_kill = uplink_follows_kill(daemon->uplink);
    uplink_begin_run(daemon->uplink, batch_pack(opening, BATCH_WHOLE, NULL));
    g_autofree char *what = session_describe(generation->session);
    program_log("%ssampling %s, as host %s for %s", prefix, what, generation->options.batches.host,
                generation->options.collector_urls);
}

/* What the old uplink has not sent, the new one finds in the state folder. */
static bool switch_to_next(struct daemon *daemon, GError **error)
{
    AUTO(generation) next = g_steal_pointer(&daemon->next);
    g_autoptr(GError) loss = NULL;
    if (!finish_uplink(daemon, RELOAD_PATIENCE_NS, &loss))
        program_log("%s", loss->message);
    g_autoptr(GError) cause = NULL;
    if (start_uplink(daemon, &next->options, &cause)) {
        generation_free(daemon->current);
        daemon->current = g_steal_pointer(&next);
        start_sampling(daemon, "reloaded: ");
        return true;
    }
    program_log("keeping the old settings: %s", cause->message);
    g_clear_pointer(&daemon->current->session, session_free);
    if (!start_uplink(daemon, &daemon->current->options, error) ||
        !open_session(daemon, daemon->current, error))
        return false;
    start_sampling(daemon, "");
    return true;
}

static bool run(struct daemon *daemon, GError **error)
{
    const struct agent_options *options = &daemon->current->options;
    daemon->reloads = program_reloads_on_hangup(options->config_path);
    /* They stay blocked until the exit, so that a second signal cannot cost the last batches. */
    daemon->signal_fd = stop_signals_open(daemon->reloads);
    if (!open_session(daemon, daemon->current, error))
        return false;
    /* While we may still make it anywhere. The spool reports a failure. */
    g_mkdir_with_parents(options->state_folder, 0700);
    if (!privileges_drop(options->state_folder, error) || !start_uplink(daemon, options, error))
        return false;

    start_sampling(daemon, "");
    readiness_announce();
    while (session_run(daemon->current->session, &daemon->signal_fd, 1, error)) {
        if (!daemon->next)
            return finish_uplink(daemon, FINISH_PATIENCE_NS, error);
        if (!switch_to_next(daemon, error))
            break;
    }
    return false;
}

static bool check_only(const struct agent_options *options, GError **error)
{
    if (!collectors_check(options->collector_urls, &options->identity, error))
        return false;
    puts("the settings are valid");
    return true;
}

bool daemon_run(char **arguments, GError **error)
{
    struct daemon daemon = { .arguments = arguments, .current = read_settings(arguments, error) };
    if (!daemon.current)
        return false;
    const struct agent_options *options = &daemon.current->options;
    bool done = options->checks_only ? check_only(options, error) : run(&daemon, error);
    sweeper_free(daemon.sweeper);
    uplink_free(daemon.uplink);
    generation_free(daemon.next);
    generation_free(daemon.current);
    return done;
}
