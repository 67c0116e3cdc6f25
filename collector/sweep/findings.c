#include "collector/sweep/findings.h"

#include "collector/fleet/health.h"
#include "collector/sweep/records.h"
#include "common/base/clock.h"

#include <inttypes.h>

/* The store corrects a clock that is more than a minute off. */
#define SKEW_NS (2 * NS_PER_MINUTE)

enum {
    MAX_FINDINGS = 50, /* Of each kind. */
};

void findings_range(const json_t *run, uint64_t *since_ns, uint64_t *until_ns)
{
    const uint64_t started_ns = count_in(run, "started_ns"), ended_ns = count_in(run, "ended_ns");
    /* Whole minutes, which the store can still tell apart when its raw samples have gone. */
    *since_ns = MAX(started_ns - started_ns % NS_PER_MINUTE, SKEW_NS) - SKEW_NS;
    *until_ns = ended_ns ? ended_ns - ended_ns % NS_PER_MINUTE + SKEW_NS : TIME_MAX_NS;
}

static json_t *ask(struct source *source, const char *report, const struct params *params,
                   GError **error)
{
    g_autofree char *text = NULL;
    size_t size_bytes = 0;
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    struct report_output output = { open_memstream(&text, &size_bytes), .warnings = warnings };
    const struct report_request request = { source, params, THRESHOLDS_DEFAULT,
                                            clock_now_ns(CLOCK_REALTIME) };
    const bool answered = report_run(report, &request, &output, error);
    fclose(output.body);
    return answered ? json_loadb(text, size_bytes, 0, NULL) : NULL;
}

/* Every event's list of that name in one, each entry with its `event`. */
static json_t *entries_of(const json_t *document, const char *list)
{
    json_t *all = json_array(), *event, *entry;
    size_t i, j;
    json_array_foreach (json_object_get(document, "events"), i, event) {
        json_array_foreach (json_object_get(event, list), j, entry) {
            json_object_set(entry, "event", json_object_get(event, "event"));
            json_array_append(all, entry);
        }
    }
    return all;
}

bool plan_selects_containers(const struct plan *plan)
{
    for (const char *const *name = plan_container_options; *name; name++) {
        if (params_get(plan->options, *name))
            return true;
    }
    return false;
}

json_t *findings_of_containers(struct source *source, const struct plan *plan, GError **error)
{
    AUTO(params) params = params_new();
    params_add(params, "sort", "host,cid");
    for (const char *const *name = plan_container_options; *name; name++) {
        for (const char *const *value = params_get_all(plan->options, *name); *value; value++)
            params_add(params, *name, *value);
    }
    g_autoptr(json_t) answer = ask(source, "query", params, error);
    if (!answer)
        return NULL;
    g_autoptr(json_t) rows = entries_of(answer, "rows");
    json_t *hosts = json_object(), *row;
    size_t i;
    json_array_foreach (rows, i, row) {
        const json_t *names = json_object_get(row, "keys");
        const char *host = text_in(names, "host");
        if (!json_object_get(hosts, host))
            json_object_set_new(hosts, host, json_array());
        json_array_append(json_object_get(hosts, host), json_object_get(names, "cid"));
    }
    return hosts;
}

struct arrivals {
    const struct run *run;
    struct batch_visitor health;
};

static bool is_awaited(const char *name, void *context)
{
    const struct run_host *host =
        g_hash_table_lookup(((struct arrivals *)context)->run->by_name, name);
    return host && host->state == HOST_ENDING;
}

static bool count_batch(const struct batch *batch, void *context, GError **error)
{
    const struct arrivals *arrivals = context;
    return batch->header.sweep != arrivals->run->id ||
           arrivals->health.visit(batch, arrivals->health.context, error);
}

/* What the host gave up to keep to the budget; or NULL. */
static char *describe_savings(const struct usage *usage)
{
    if (!usage->paused_ns && usage->thinning <= 1)
        return NULL;
    GString *text = g_string_new("over budget: ");
    if (usage->paused_ns)
        g_string_append_printf(text, "part of the capture was paused for %.0f%% of the time%s",
                               100 * share_of(usage->paused_ns, usage->cost.elapsed_ns),
                               usage->thinning > 1 ? ", and " : "");
    if (usage->thinning > 1)
        g_string_append_printf(text, "it took as few as one sample in %" PRIu64, usage->thinning);
    return g_string_free(text, false);
}

/* The other flags are about the host's clock and its link, on which a sweep has no bearing. */
static void end_host(struct run_host *host, const struct host_health *health)
{
    static const enum flag costs[] = { FLAG_DROP, FLAG_KERNEL_OVERHEAD, FLAG_AGENT_OVERHEAD,
                                       FLAG_OVER_BUDGET, FLAG_THROTTLED };
    g_autofree char *savings = describe_savings(&health->usage);
    const char *reason = savings;
    json_t *flags = json_array();
    for (size_t i = 0; i < G_N_ELEMENTS(costs); i++) {
        const struct flag_history *history = &health->flags[costs[i]];
        if (!history->episodes && !(savings && costs[i] == FLAG_OVER_BUDGET))
            continue;
        json_array_append_new(flags, json_string(flag_rules[costs[i]].name));
        reason = reason ? reason : history->cause;
    }
    if (!reason && !health->usage.samples && !text_in(host->document, "reason"))
        reason = "no samples: what was selected did not run, or its events did not occur";
    run_end_host(host, HOST_DONE, reason, flags);
}

bool findings_end_hosts(struct source *source, const struct thresholds *thresholds, struct run *run,
                        GError **error)
{
    AUTO(health) health = health_new(thresholds);
    struct arrivals arrivals = { run, health_visitor(health) };
    struct scan scan = { .wants_host = is_awaited, .visit = count_batch, .context = &arrivals };
    findings_range(run->document, &scan.since_ns, &scan.until_ns);
    if (!source->ops->scan(source, &scan, error))
        return false;
    for (guint i = 0; i < run->hosts->len; i++) {
        struct run_host *host = run->hosts->pdata[i];
        if (host->state != HOST_ENDING)
            continue;
        const struct host_health *found =
            health_finish(health, &(struct host_info){ .name = host->name }, 0);
        if (found->usage.batches >= count_in(host->document, "batches"))
            end_host(host, found);
    }
    return true;
}

/* An outlier has no delta. */
static json_t *significant_rises(const json_t *answer, const char *list)
{
    g_autoptr(json_t) entries = entries_of(answer, list);
    json_t *kept = json_array(), *entry;
    size_t i;
    json_array_foreach (entries, i, entry) {
        if (json_is_true(json_object_get(entry, "significant")) &&
            json_number_value(json_object_get(entry, "delta")) >= 0 &&
            json_array_size(kept) < MAX_FINDINGS)
            json_array_append(kept, entry);
    }
    return kept;
}

static bool has_both_sides(const json_t *diff)
{
    json_t *event;
    size_t i;
    json_array_foreach (json_object_get(diff, "events"), i, event) {
        if (count_in(event, "base_samples") && count_in(event, "current_samples"))
            return true;
    }
    return false;
}

json_t *findings_of_run(struct source *source, const GError *trouble, uint64_t id, uint64_t base_id)
{
    g_autofree char *name = g_strdup_printf("%" PRIu64, id);
    g_autofree char *base = g_strdup_printf("%" PRIu64, base_id);
    AUTO(params) params = params_new();
    params_add(params, "sweep", name);
    params_add(params, "base-sweep", base);
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) diff = source && base_id ? ask(source, "diff", params, &error) : NULL;
    if (diff && !has_both_sides(diff)) { /* "No regression" would be more than is known. */
        g_clear_pointer(&diff, json_decref);
        error_set(&error, ERROR_NOT_FOUND,
                  "this run or sweep %s has no samples; check the hosts' reasons, and that "
                  "batches are kept from one run to the next",
                  base);
    }

    /* Last, as on a large sweep it may use up the source's allowance. */
    params_remove(params, "base-sweep");
    g_autoptr(GError) cause = NULL;
    g_autoptr(json_t) outliers = source ? ask(source, "outliers", params, &cause) : NULL;

    json_t *warnings = json_array();
    /* Those two mean too few hosts. */
    if (cause && !error_is(cause, ERROR_USAGE) && !error_is(cause, ERROR_NOT_FOUND)) {
        g_autofree char *warning =
            g_strconcat("the search for outliers failed: ", cause->message, NULL);
        json_array_append_new(warnings, json_name(warning));
    }
    if (trouble || error) {
        g_autofree char *warning =
            g_strconcat("the comparison failed: ", (trouble ? trouble : error)->message, NULL);
        json_array_append_new(warnings, json_name(warning));
    }
    return json_pack("{ss? so so so}", "base", diff ? base : NULL, "regressions",
                     significant_rises(diff, "rows"), "outliers",
                     significant_rises(outliers, "outliers"), "warnings", warnings);
}

json_t *findings_notice(const struct run *run)
{
    const size_t regressions = json_array_size(json_object_get(run->document, "regressions"));
    const size_t outliers = json_array_size(json_object_get(run->document, "outliers"));
    const char *schedule = text_in(run->document, "schedule");
    const bool is_stopped = g_strcmp0(text_in(run->document, "state"), "stopped") == 0;
    if (!schedule || !(regressions || outliers || is_stopped))
        return NULL;
    json_t *notice = run_describe(run, false);
    json_object_set(notice, "sweep", json_object_get(notice, "id"));
    json_object_del(notice, "id"); /* The webhook's own goes there. */
    json_object_update_new(
        notice,
        json_pack("{ss so so}", "event", "sweep-findings", "time",
                  json_time(clock_now_ns(CLOCK_REALTIME)), "text",
                  json_sprintf("sweep %" PRIu64 " of %s %s (regressions: %zu, outlier hosts: %zu); "
                               "see 'fleetprof sweep show %" PRIu64 "'",
                               run->id, schedule, is_stopped ? "was stopped" : "has ended",
                               regressions, outliers, run->id)));
    return notice;
}
