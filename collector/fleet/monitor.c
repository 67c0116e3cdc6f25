#include "collector/fleet/monitor.h"

#include "common/base/program.h"
#include "common/base/thread.h"

#define TICK_NS NS_PER_SECOND
#define LOOK_BACK_NS NS_PER_MINUTE
#define FORGET_AFTER_NS NS_PER_DAY
#define SHARED_LOG_INTERVAL_NS NS_PER_HOUR

struct monitor {
    uint64_t started_ns;
    pthread_t thread;

    pthread_mutex_t lock; /* Of the rest. */
    pthread_cond_t must_stop;
    struct monitor_options options;
    bool is_stopping;
    GTree *hosts;        /* A name to its struct watched_host. */
    bool is_following;   /* The look back is done, so every further batch is news. */
    uint64_t last_batch; /* The source's newest_batch when it was last read. */
    uint64_t now_ns;     /* Of the update under way. */
};

static void forget_episode(struct watched_flag *flag)
{
    flag_history_clear(&flag->history);
    flag->history = (struct flag_history){ 0 };
}

static void host_free(void *pointer)
{
    struct watched_host *host = pointer;
    for (enum flag flag = 0; flag < FLAG_COUNT; flag++)
        forget_episode(&host->flags[flag]);
    usage_clear(&host->latest);
    usage_clear(&host->total);
    g_hash_table_unref(host->labels);
    g_free(host->name);
    g_free(host);
}

static int compare_names(const void *left, const void *right, G_GNUC_UNUSED void *unused)
{
    return strcmp(left, right);
}

static struct watched_host *host_named(struct monitor *monitor, const char *name)
{
    struct watched_host *host = g_tree_lookup(monitor->hosts, name);
    if (!host) {
        host = g_new0(struct watched_host, 1);
        host->name = g_strdup(name);
        host->labels = g_hash_table_new(g_str_hash, g_str_equal);
        g_tree_insert(monitor->hosts, host->name, host);
    }
    return host;
}

/* Tells of each flag that differs from what was last told. */
static void announce(const struct monitor *monitor, struct watched_host *host)
{
    for (enum flag flag = 0; flag < FLAG_COUNT; flag++) {
        struct watched_flag *state = &host->flags[flag];
        if (monitor->is_following && state->is_raised != state->history.is_active) {
            state->is_raised = state->history.is_active;
            if (state->is_raised)
                state->raised_ns = monitor->now_ns;
            monitor->options.on_change(host, flag, monitor->options.context);
        }
        if (!state->history.is_active && state->history.episodes)
            forget_episode(state);
    }
}

static void clear_flags(const struct monitor *monitor, struct watched_host *host)
{
    for (enum flag flag = 0; flag < FLAG_COUNT; flag++)
        host->flags[flag].history.is_active = false;
    announce(monitor, host);
}

static void report_shared_name(const struct monitor *monitor, struct watched_host *host)
{
    if (monitor->now_ns < host->shared_logged_ns + SHARED_LOG_INTERVAL_NS)
        return;
    host->shared_logged_ns = monitor->now_ns;
    program_log("two agents report at once as %s, so their samples are added together; stop one, "
                "or give each its own --host",
                host->name);
}

static bool add_batch(const struct batch *batch, void *context, G_GNUC_UNUSED GError **error)
{
    struct monitor *monitor = context;
    const struct batch_header *header = &batch->header;
    if (header->origin != BATCH_FROM_AGENT || header->sweep || header_is_opening(header))
        return true;
    struct watched_host *host = host_named(monitor, header->host);
    if (recent_runs_add(&host->runs, header))
        report_shared_name(monitor, host);
    usage_clear(&host->latest);
    host->latest = usage_of(batch);
    if (monitor->is_following)
        usage_merge(&host->total, &host->latest);

    host->flags[FLAG_SILENT].history.is_active = false;
    for (enum flag flag = 0; flag < FLAG_COUNT; flag++)
        flag_history_add(&host->flags[flag].history, &flag_rules[flag],
                         &monitor->options.thresholds, &host->latest, header->start_ns,
                         header->end_ns);
    announce(monitor, host);
    if (header->is_final)
        clear_flags(monitor, host);
    return true;
}

static uint64_t time_since(const struct monitor *monitor, uint64_t then_ns)
{
    return monitor->now_ns - MIN(then_ns, monitor->now_ns);
}

static void note_hosts(struct monitor *monitor, const GPtrArray *known)
{
    for (unsigned i = 0; i < known->len; i++) {
        const struct host_info *info = known->pdata[i];
        if (!info->has_agent || time_since(monitor, info->last_seen_ns) > FORGET_AFTER_NS)
            continue;
        struct watched_host *host = host_named(monitor, info->name);
        g_hash_table_unref(host->labels);
        host->labels = g_hash_table_ref(info->labels);
        host->last_seen_ns = info->last_seen_ns;
        host->is_running = info->is_running;
        host->interval_ns = info->interval_ns;
    }
}

static void judge_silence(const struct monitor *monitor, struct watched_host *host)
{
    const struct flag_rule *rule = &flag_rules[FLAG_SILENT];
    const struct thresholds *thresholds = &monitor->options.thresholds;
    /* No host could be heard while the collector was down. */
    struct usage wait = {
        .silence_ns = time_since(monitor, MAX(host->last_seen_ns, monitor->started_ns)),
        .interval_ns = host->interval_ns,
    };
    if (!host->is_running || !wait.interval_ns || !reading_is_over(rule->read(&wait, thresholds)))
        return;
    wait.silence_ns = time_since(monitor, host->last_seen_ns);
    flag_history_add(&host->flags[FLAG_SILENT].history, rule, thresholds, &wait, host->last_seen_ns,
                     monitor->now_ns);
}

static gboolean append_host(G_GNUC_UNUSED void *name, void *host, void *hosts)
{
    g_ptr_array_add(hosts, host);
    return false;
}

static GPtrArray *list_hosts(const struct monitor *monitor)
{
    GPtrArray *hosts = g_ptr_array_new();
    g_tree_foreach(monitor->hosts, append_host, hosts);
    return hosts;
}

static void review_hosts(struct monitor *monitor)
{
    g_autoptr(GPtrArray) hosts = list_hosts(monitor);
    for (unsigned i = 0; i < hosts->len; i++) {
        struct watched_host *host = hosts->pdata[i];
        if (time_since(monitor, host->last_seen_ns) > FORGET_AFTER_NS) {
            clear_flags(monitor, host);
            g_tree_remove(monitor->hosts, host->name);
        } else {
            judge_silence(monitor, host);
            announce(monitor, host);
        }
    }
}

static bool update(struct monitor *monitor, GError **error)
{
    /* Before the view is taken, so that a slow open makes no host look silent. */
    monitor->now_ns = clock_now_ns(CLOCK_REALTIME);
    struct store *store = monitor->options.store;
    AUTO(source) source = store->ops->open_source(store, error);
    if (!source)
        return false;
    note_hosts(monitor, source->ops->hosts(source));
    const struct scan scan = {
        .since_ns = monitor->now_ns - MIN(monitor->now_ns, LOOK_BACK_NS),
        .until_ns = monitor->now_ns + LOOK_BACK_NS,
        .visit = add_batch,
        .context = monitor,
    };
    bool ok = monitor->is_following
                  ? source->ops->scan_added(source, monitor->last_batch, &scan, error)
                  : source->ops->scan(source, &scan, error);
    /* After a failure too, or one damaged batch would stop every later one from being read. */
    monitor->last_batch = source->newest_batch;
    monitor->is_following = true;
    review_hosts(monitor);
    return ok;
}

/* Logs only the first of a run of failures. */
static bool update_or_log(struct monitor *monitor, bool was_ok)
{
    g_autoptr(GError) error = NULL;
    bool ok = update(monitor, &error);
    if (!ok && was_ok)
        program_log("cannot follow the hosts' flags: %s", error->message);
    return ok;
}

static void *work(void *pointer)
{
    struct monitor *monitor = pointer;
    pthread_mutex_lock(&monitor->lock);
    for (bool ok = true; !monitor->is_stopping;) {
        clock_wait_until(&monitor->must_stop, &monitor->lock,
                         clock_now_ns(CLOCK_MONOTONIC) + TICK_NS);
        ok = update_or_log(monitor, ok);
    }
    pthread_mutex_unlock(&monitor->lock);
    return NULL;
}

struct monitor *monitor_start(const struct monitor_options *options)
{
    struct monitor *monitor = g_new0(struct monitor, 1);
    monitor->options = *options;
    monitor->started_ns = clock_now_ns(CLOCK_REALTIME);
    monitor->hosts = g_tree_new_full(compare_names, NULL, NULL, host_free);
    pthread_mutex_init(&monitor->lock, NULL);
    clock_cond_init(&monitor->must_stop);
    update_or_log(monitor, true);
    thread_start_or_abort(&monitor->thread, work, monitor);
    return monitor;
}

void monitor_free(struct monitor *monitor)
{
    if (!monitor)
        return;
    pthread_mutex_lock(&monitor->lock);
    monitor->is_stopping = true;
    pthread_cond_signal(&monitor->must_stop);
    pthread_mutex_unlock(&monitor->lock);
    pthread_join(monitor->thread, NULL);
    pthread_cond_destroy(&monitor->must_stop);
    pthread_mutex_destroy(&monitor->lock);
    g_tree_unref(monitor->hosts);
    g_free(monitor);
}

void monitor_set_thresholds(struct monitor *monitor, struct thresholds thresholds)
{
    pthread_mutex_lock(&monitor->lock);
    monitor->options.thresholds = thresholds;
    pthread_mutex_unlock(&monitor->lock);
}

bool monitor_read(struct monitor *monitor, void (*read)(const GPtrArray *hosts, void *context),
                  void *context, GError **error)
{
    pthread_mutex_lock(&monitor->lock);
    bool ok = update(monitor, error);
    if (ok) {
        g_autoptr(GPtrArray) hosts = list_hosts(monitor);
        read(hosts, context);
    }
    pthread_mutex_unlock(&monitor->lock);
    return ok;
}
