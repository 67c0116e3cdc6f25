/* `summary`: faults, run time and system calls, for each thread or other keys. */
#include "collector/query/summary.h"
#include "collector/report/paused_json.h"
#include "collector/report/reports.h"

#include <inttypes.h>

#define THREAD_KEYS "host,comm,tid"

static bool read_sort(const struct report_request *request, struct sort *sort, GError **error)
{
    g_autoptr(GPtrArray) names = params_get_list(request->params, "sort");
    AUTO(params) spelt = params_new();
    for (char **name = (char **)names->pdata; *name; name++)
        params_add(spelt, "sort", g_ascii_strcasecmp(*name, "thread") == 0 ? THREAD_KEYS : *name);
    if (!sort_parse(spelt, request->source, THREAD_KEYS, sort, error))
        return false;
    for (unsigned i = 0; i < sort->count; i++) {
        if (sort->keys[i].key->level != KEY_OF_THREAD)
            return fail(error, ERROR_USAGE,
                        "summary counts by thread, not by %s; sort by thread, comm, pid, cid, host "
                        "or a label, or use 'fleetprof query'",
                        sort->keys[i].name);
    }
    return true;
}

static bool check_filters(const struct selection *selection, GError **error)
{
    const char *refused = selection->events->len > 0 ? "event" : NULL;
    for (enum key_level level = KEY_OF_THREAD + 1; level < KEY_LEVELS; level++) {
        ARRAY_FOREACH (const struct filter, filter, selection->filters[level])
            refused = filter->key->name;
    }
    return !refused || fail(error, ERROR_USAGE,
                            "summary counts by thread, so it cannot select by %s; use 'fleetprof "
                            "query' for samples",
                            refused);
}

static json_t *syscall_json(const struct summary_syscall *syscall)
{
    const struct latency *latency = &syscall->latency;
    /* clang-format off */
    return json_pack("{so so so so so so so so sf}",
        "name", json_name(syscall->name),
        "calls", json_count(latency->calls),
        "errors", json_count(latency->errors),
        "total_ns", json_count(latency->total_ns),
        "min_ns", json_count(latency->min_ns),
        "avg_ns", json_count((latency->total_ns + latency->calls / 2) / latency->calls),
        "max_ns", json_count(latency->max_ns),
        "p99_ns", json_count(latency_percentile_ns(latency, 99)),
        "stddev", latency_stddev(latency));
    /* clang-format on */
}

static json_t *figures_json(const struct summary_row *row)
{
    return json_pack("{so so so so}", "events", json_count(row->events), "major_faults",
                     json_count(row->major_faults), "minor_faults", json_count(row->minor_faults),
                     "run_ns", json_count(row->run_ns));
}

static json_t *row_json(const struct sort *sort, const struct summary_row *row, uint64_t all_events)
{
    json_t *names = json_object(), *syscalls = json_array();
    for (unsigned i = 0; i < sort->count; i++)
        json_set_named(names, sort->keys[i].name, json_name(row->keys[i]));
    for (unsigned i = 0; i < row->syscalls->len; i++)
        json_array_append_new(syscalls, syscall_json(row->syscalls->pdata[i]));
    json_t *json = json_pack("{so sf}", "keys", names, "share", share_of(row->events, all_events));
    json_object_update_new(json, figures_json(row));
    json_object_set_new(json, "syscalls", syscalls);
    return json;
}

static void warn(const struct summary *summary, struct report_output *output)
{
    paused_warn(summary->coverage, PAUSED_SYSCALLS, output);
    paused_warn(summary->coverage, PAUSED_EXITS, output);
    paused_warn(summary->coverage, PAUSED_SCOPE, output);
    if (summary->lost_activity > 0)
        document_warn(output,
                      "%" PRIu64 " system calls or exits found no room in the kernel's tables, so "
                      "counts are too low; give the agent a shorter --interval",
                      summary->lost_activity);
    if (summary->ownerless_faults > 0)
        document_warn(output,
                      "%" PRIu64 " faults were counted without their thread, and are shown as "
                      "" COMM_OTHERS " or [unknown]; capture in the host's pid namespace, as root "
                      "or with CAP_BPF and CAP_PERFMON",
                      summary->ownerless_faults);
    if (summary->has_estimates)
        document_warn(output, "figures from another tool's file are estimated from its samples");
}

static bool run_summary(const struct report_request *request, const struct selection *selection,
                        G_GNUC_UNUSED unsigned format, struct report_output *output, GError **error)
{
    struct sort sort;
    guint64 limit = 0;
    if (!read_sort(request, &sort, error) || !check_filters(selection, error) ||
        !params_get_count(request->params, "limit", &limit, error))
        return false;
    AUTO(summary) summary = summary_collect(request->source, selection, &sort, error);
    if (!summary)
        return false;

    struct summary_row all = { 0 };
    ARRAY_FOREACH (const struct summary_row, row, summary->rows) {
        count_add(&all.events, row->events);
        count_add(&all.major_faults, row->major_faults);
        count_add(&all.minor_faults, row->minor_faults);
        count_add(&all.run_ns, row->run_ns);
    }
    json_t *rows = json_array();
    ARRAY_FOREACH (const struct summary_row, row, summary->rows) {
        if ((limit > 0 && json_array_size(rows) >= limit) ||
            !document_add_row(request->source->allowance, rows, row_json(&sort, row, all.events)))
            break;
    }
    g_autoptr(json_t) document = figures_json(&all);
    /* clang-format off */
    json_object_update_new(document, json_pack("{so sb so so so so}",
        "sort", document_sort(&sort),
        "has_syscalls", summary->has_syscalls,
        "lost_activity", json_count(summary->lost_activity),
        "rows_omitted", json_count(summary->rows->len - json_array_size(rows)),
        "rows", rows,
        "coverage", document_coverage(selection, summary->coverage)));
    /* clang-format on */
    if (summary->has_estimates)
        document_warn_of_coverage(request, selection, summary->coverage, output);
    else
        document_warn_of_sources(request, selection, summary->coverage, output);
    warn(summary, output);
    document_write(document, output);
    return true;
}

const struct report summary_report = {
    .name = "summary",
    .params = NAMES("sort", "limit"),
    .formats = NAMES("json"),
    .run = run_summary,
};
