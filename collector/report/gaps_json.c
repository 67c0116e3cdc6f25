#include "collector/report/gaps_json.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "schema/limits.h"

static const struct {
    const char *name, *cause;
} kinds[GAP_KINDS] = {
    [GAP_MISSING] = { "missing",
                      "batches are still on their way, or were dropped or refused, or an "
                      "agent was killed; the agent's log says which" },
    [GAP_UNFINISHED] = { "unfinished", "an agent was killed, or its last batches are still on "
                                       "their way" },
    [GAP_SILENT] = { "silent", "no batch has come since; check that the agent runs and can reach "
                               "the collector" },
};

void gaps_describe(const struct coverage *coverage, json_t *json)
{
    json_t *gaps = json_array(), *shared = json_array();
    uint64_t missing = 0;
    ARRAY_FOREACH (const struct gap, gap, coverage->gaps) {
        count_add(&missing, gap->batches);
        if (json_array_size(gaps) < LIMIT_LISTED_GAPS)
            json_array_append_new(
                gaps, json_pack("{so ss so so so}", "host", json_name(gap->host), "kind",
                                kinds[gap->kind].name, "since", json_time(gap->since_ns), "until",
                                json_time(gap->until_ns), "batches",
                                gap->batches ? json_count(gap->batches) : json_null()));
    }
    for (unsigned i = 0; i < coverage->shared_names->len; i++)
        json_array_append_new(shared, json_name(coverage->shared_names->pdata[i]));
    json_object_update_new(json, json_pack("{so so so so}", "missing_batches", json_count(missing),
                                           "gap_count", json_count(coverage->gaps->len), "gaps",
                                           gaps, "shared_names", shared));
}

static void warn_of_kind(const struct coverage *coverage, enum gap_kind kind,
                         struct report_output *output)
{
    g_autoptr(GPtrArray) hosts = g_ptr_array_new();
    uint64_t since_ns = TIME_MAX_NS, total_ns = 0;
    unsigned count = 0;
    ARRAY_FOREACH (const struct gap, gap, coverage->gaps) {
        if (gap->kind != kind)
            continue;
        if (!count++ || hosts->pdata[hosts->len - 1] != gap->host)
            g_ptr_array_add(hosts, (char *)gap->host);
        since_ns = MIN(since_ns, gap->since_ns);
        count_add(&total_ns, gap->until_ns - gap->since_ns);
    }
    if (!count)
        return;
    g_autofree char *list = text_list(hosts);
    g_autofree char *since = time_format(since_ns);
    g_autofree char *total = duration_format(total_ns);
    if (count == 1)
        document_warn(output, "%s has a gap of %s from %s: %s", list, total, since,
                      kinds[kind].cause);
    else
        document_warn(output, "%s %s %u gaps, of %s in all, the first from %s: %s", list,
                      hosts->len == 1 ? "has" : "have", count, total, since, kinds[kind].cause);
}

void gaps_warn(const struct coverage *coverage, struct report_output *output)
{
    for (enum gap_kind kind = 0; kind < GAP_KINDS; kind++)
        warn_of_kind(coverage, kind, output);
    g_autofree char *list = text_list(coverage->shared_names);
    if (coverage->shared_names->len > 0)
        document_warn(output,
                      "two agents reported at once as %s, so their samples are added together; "
                      "stop one, or give each its own --host",
                      list);
}
