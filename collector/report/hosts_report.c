/* `hosts`: each host's rates and flags over a time range. */
#include "collector/fleet/health.h"
#include "collector/report/cost_json.h"
#include "collector/report/reports.h"

#define EPISODES_SHOWN 100U

static json_t *episodes_json(const struct flag_history *history)
{
    json_t *json = json_array();
    unsigned count = history->episodes->len;
    for (unsigned i = count - MIN(count, EPISODES_SHOWN); i < count; i++) {
        const struct episode *episode = ARRAY_AT(struct episode, history->episodes, i);
        bool goes_on = history->is_active && i == count - 1;
        /* clang-format off */
        json_array_append_new(json, json_pack("{so so sf}",
            "since", json_time(episode->since_ns),
            "until", goes_on ? json_null() : json_time(episode->until_ns),
            "peak", episode->peak.value));
        /* clang-format on */
    }
    return json;
}

static void add_flags(json_t *json, const struct host_health *health)
{
    json_t *names = json_array(), *details = json_array();
    for (enum flag flag = 0; flag < FLAG_COUNT; flag++) {
        const struct flag_history *history = &health->flags[flag];
        if (!history->episodes)
            continue;
        const struct flag_rule *rule = &flag_rules[flag];
        json_array_append_new(names, json_string(rule->name));
        /* clang-format off */
        json_array_append_new(details, json_pack("{ss sb sf sf so ss ss so so}",
            "flag", rule->name,
            "active", history->is_active,
            "value", history->reading.value,
            "threshold", history->reading.threshold,
            "since", json_time(ARRAY_AT(struct episode, history->episodes, 0)->since_ns),
            "cause", history->cause,
            "remedy", rule->remedy,
            "episode_count", json_count(history->episodes->len),
            "episodes", episodes_json(history)));
        /* clang-format on */
    }
    json_object_set_new(json, "flags", names);
    json_object_set_new(json, "flag_details", details);
}

static json_t *host_json(const struct host_info *host, const struct usage *usage)
{
    const struct cpu_cost *worst = overhead_worst_cpu(&usage->cost);
    /* clang-format off */
    return json_pack("{so so so so so so so so so so sf sf so sf so so so so so so so}",
        "host", json_name(host->name),
        "labels", json_labels(host->labels),
        "version", json_name(host->version),
        "kernel", json_name(host->kernel),
        "last_seen", json_time(host->last_seen_ns ? host->last_seen_ns : host->last_ns),
        "batches", json_count(usage->batches),
        "elapsed_ns", json_count(usage->cost.elapsed_ns),
        "samples", json_count(usage->samples),
        "lost_samples", json_count(usage->stats.lost.samples),
        "lost_records", json_count(usage->stats.lost.records),
        "drop_rate", usage_drop_rate(usage),
        "kernel_overhead", usage_kernel_overhead(usage),
        "worst_cpu", worst ? json_count(worst->cpu) : json_null(),
        "agent_overhead", usage_agent_overhead(usage),
        "agent_memory_bytes", json_count(usage->stats.agent_memory_bytes),
        "throttles", json_count(usage->stats.throttles),
        "thinning", json_count(MIN(usage->thinning, INT64_MAX)),
        "paused_ns", json_count(usage->paused_ns),
        "dropped_batches", json_count(usage->stats.dropped_batches),
        "major_faults", json_count(usage->stats.major_faults),
        "minor_faults", json_count(usage->stats.minor_faults));
    /* clang-format on */
}

static bool run_hosts(const struct report_request *request, const struct selection *selection,
                      G_GNUC_UNUSED unsigned format, struct report_output *output, GError **error)
{
    AUTO(health) health = health_new(&request->thresholds);
    const struct batch_visitor visitor = health_visitor(health);
    AUTO(coverage) coverage = coverage_scan(request->source, selection, &visitor, error);
    if (!coverage)
        return false;

    json_t *hosts = json_array();
    for (unsigned i = 0; i < coverage->hosts->len; i++) {
        const struct host_info *host = coverage->hosts->pdata[i];
        const struct host_health *state =
            health_finish(health, host, MIN(request->now_ns, selection->until_ns));
        json_t *json = host_json(host, &state->usage);
        add_flags(json, state);
        if (!document_add_row(request->source->allowance, hosts, json))
            break;
    }
    g_autoptr(json_t) document =
        json_pack("{so so}", "hosts", hosts, "coverage", document_coverage(selection, coverage));
    document_warn_of_coverage(request, selection, coverage, output);
    if (params_get(request->params, "host"))
        cost_json_add(document, coverage);
    document_write(document, output);
    return true;
}

const struct report hosts_report = {
    .name = "hosts",
    .params = NAMES(NULL),
    .formats = NAMES("json"),
    .is_about_hosts = true,
    .run = run_hosts,
};
