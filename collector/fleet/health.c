#include "collector/fleet/health.h"

struct health {
    struct thresholds thresholds;
    GHashTable *hosts; /* A name to its struct host_health. */
};

static void host_health_free(void *pointer)
{
    struct host_health *host = pointer;
    usage_clear(&host->usage);
    for (enum flag flag = 0; flag < FLAG_COUNT; flag++)
        flag_history_clear(&host->flags[flag]);
    g_free(host);
}

struct health *health_new(const struct thresholds *thresholds)
{
    struct health *health = g_new0(struct health, 1);
    health->thresholds = *thresholds;
    health->hosts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, host_health_free);
    return health;
}

void health_free(struct health *health)
{
    if (!health)
        return;
    g_hash_table_unref(health->hosts);
    g_free(health);
}

static struct host_health *host_named(struct health *health, const char *name)
{
    struct host_health *host = g_hash_table_lookup(health->hosts, name);
    if (!host) {
        host = g_new0(struct host_health, 1);
        g_hash_table_insert(health->hosts, g_strdup(name), host);
    }
    return host;
}

/* Returns whether the wait was long enough to be a silence. */
static bool add_wait(const struct health *health, struct host_health *host, uint64_t interval_ns,
                     uint64_t since_ns, uint64_t until_ns)
{
    const struct flag_rule *rule = &flag_rules[FLAG_SILENT];
    const struct usage wait = { .silence_ns = until_ns - since_ns, .interval_ns = interval_ns };
    if (!interval_ns || until_ns <= since_ns ||
        !reading_is_over(rule->read(&wait, &health->thresholds)))
        return false;
    flag_history_add(&host->flags[FLAG_SILENT], rule, &health->thresholds, &wait, since_ns,
                     until_ns);
    return true;
}

static bool add_batch(const struct batch *batch, void *context, G_GNUC_UNUSED GError **error)
{
    struct health *health = context;
    const struct batch_header *header = &batch->header;
    if (header_is_opening(header))
        return true;
    struct host_health *host = host_named(health, header->host);
    if (header->origin == BATCH_FROM_AGENT) {
        add_wait(health, host, host->interval_ns, host->last_end_ns, header->start_ns);
        host->last_end_ns = MAX(host->last_end_ns, header->end_ns);
        host->interval_ns = header->is_final ? 0 : header->interval_ns;
    }

    struct usage usage = usage_of(batch);
    usage_merge(&host->usage, &usage);
    for (enum flag flag = 0; flag < FLAG_COUNT; flag++)
        flag_history_add(&host->flags[flag], &flag_rules[flag], &health->thresholds, &usage,
                         header->start_ns, header->end_ns);
    usage_clear(&usage);
    return true;
}

struct batch_visitor health_visitor(struct health *health)
{
    return (struct batch_visitor){ .visit = add_batch, .context = health };
}

const struct host_health *health_finish(struct health *health, const struct host_info *info,
                                        uint64_t now_ns)
{
    struct host_health *host = host_named(health, info->name);
    /* Nothing holds now in a file, nor for an agent that has stopped. */
    bool is_live = info->last_seen_ns && host->interval_ns;
    for (enum flag flag = 0; flag < FLAG_COUNT; flag++) {
        flag_history_finish(&host->flags[flag], &flag_rules[flag], &health->thresholds,
                            &host->usage);
        host->flags[flag].is_active &= is_live;
    }
    host->flags[FLAG_SILENT].is_active =
        info->last_seen_ns && info->is_running &&
        add_wait(health, host, info->interval_ns, info->last_seen_ns, now_ns);
    return host;
}
