#include "collector/report/document.h"

#include "collector/report/cost_json.h"
#include "collector/report/gaps_json.h"
#include "collector/report/paused_json.h"
#include "common/base/clock.h"
#include "common/base/text.h"

#include <inttypes.h>

json_t *json_name(const char *bytes)
{
    g_autofree char *text = text_to_utf8(bytes ? bytes : "");
    return json_string_nocheck(text);
}

void json_set_named(json_t *object, const char *name, json_t *value)
{
    g_autofree char *text = text_to_utf8(name);
    json_object_set_new_nocheck(object, text, value);
}

json_t *json_labels(GHashTable *labels)
{
    json_t *json = json_object();
    g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(labels), (GCompareFunc)strcmp);
    for (const GList *name = names; name; name = name->next)
        json_set_named(json, name->data, json_name(g_hash_table_lookup(labels, name->data)));
    return json;
}

json_t *json_count(uint64_t count)
{
    return json_integer((json_int_t)MIN(count, (uint64_t)INT64_MAX));
}

json_t *json_time(uint64_t time_ns)
{
    g_autofree char *text = time_format(time_ns);
    return json_string(text);
}

void document_warn(struct report_output *output, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(output->warnings, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

static void warn_of_hosts(struct source *source, const struct coverage *coverage,
                          struct report_output *output)
{
    g_autoptr(GPtrArray) missing = g_ptr_array_new();
    g_autoptr(GPtrArray) imported = g_ptr_array_new();
    uint64_t imported_ns = TIME_MAX_NS;
    for (unsigned i = 0; i < coverage->hosts->len; i++) {
        const struct host_info *host = coverage->hosts->pdata[i];
        if (g_hash_table_contains(coverage->reporting, host->name))
            continue;
        bool is_imported = source->is_collector && !host->has_agent;
        g_ptr_array_add(is_imported ? imported : missing, host->name);
        if (is_imported)
            imported_ns = MIN(imported_ns, host->first_ns);
    }
    g_autofree char *list = text_list(missing);
    if (missing->len > 0)
        document_warn(output, "%s sent nothing in this range", list);
    g_autofree char *imported_list = text_list(imported);
    g_autofree char *since = time_format(imported_ns);
    if (imported->len > 0)
        document_warn(output, "what was imported for %s is outside this range; try --since %s",
                      imported_list, since);
    if (source->is_collector && source->ops->hosts(source)->len == 0)
        document_warn(output, "no host has reported yet; start fleetprof-agent on one, and wait "
                              "for its first batch (10 s by default)");
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void warn_of_events(const struct selection *selection, const struct coverage *coverage,
                           struct report_output *output)
{
    g_autoptr(GPtrArray) others = g_ptr_array_new();
    g_autofree char **names = (char **)g_hash_table_get_keys_as_array(coverage->events, NULL);
    for (char **name = names; *name; name++) {
        if (selection_has_event(selection, *name))
            return;
        g_ptr_array_add(others, *name);
    }
    g_ptr_array_sort(others, compare_names);
    g_autofree char *list = text_list(others);
    if (others->len > 0)
        document_warn(output, "no event matches '%s'; choose from %s",
                      (char *)selection->events->pdata[0], list);
}

void document_warn_of_sources(const struct report_request *request,
                              const struct selection *selection, const struct coverage *coverage,
                              struct report_output *output)
{
    for (unsigned i = 0; i < request->source->warnings->len; i++)
        document_warn(output, "%s", (char *)request->source->warnings->pdata[i]);
    warn_of_hosts(request->source, coverage, output);
    gaps_warn(coverage, output);
    warn_of_events(selection, coverage, output);
    if (coverage->lost_sideband > 0)
        document_warn(output,
                      "%" PRIu64 " fork, exec or mmap records were lost, so some names may be "
                      "missing or wrong",
                      coverage->lost_sideband);
    paused_warn(coverage, PAUSED_SIDEBAND, output);
}

void document_warn_of_coverage(const struct report_request *request,
                               const struct selection *selection, const struct coverage *coverage,
                               struct report_output *output)
{
    document_warn_of_sources(request, selection, coverage, output);
    double drop_rate = loss_drop_rate(&coverage->lost, coverage->samples);
    if (drop_rate > request->thresholds.drop_rate)
        document_warn(output,
                      "Processed %" PRIu64 " samples and lost %.2f%%, so shares may be wrong; use "
                      "larger rings (-m) or sample less often ('fleetprof hosts' shows where)",
                      coverage->samples + loss_total(&coverage->lost), 100 * drop_rate);
    if (coverage->thinning > 1)
        document_warn(output,
                      "this answer includes thinned data: to keep to its budget an agent took as "
                      "few as 1 sample in %" PRIu64 ", so periods are unbiased but sample counts "
                      "are lower; raise its --budget (in a sweep, --sweep-budget) for more "
                      "detail",
                      coverage->thinning);
    paused_warn(coverage, PAUSED_EVENT, output);
    paused_warn(coverage, PAUSED_FILTER, output);
}

void document_warn_of_profile(const struct report_request *request, const struct profile *profile,
                              struct report_output *output)
{
    document_warn_of_coverage(request, profile->selection, profile->coverage, output);
    cost_warn(&request->thresholds, profile->coverage, output);
    ARRAY_FOREACH (const struct profile_event, event, profile->events) {
        if (event->measured_period < event->unfiltered.period)
            document_warn(output,
                          "%s was multiplexed and ran for %.2f%% of the time, so its periods are "
                          "scaled up; capture fewer events at once to avoid that",
                          event->name,
                          100 * share_of(event->measured_period, event->unfiltered.period));
    }
}

json_t *document_sort(const struct sort *sort)
{
    json_t *names = json_array();
    for (unsigned i = 0; i < sort->count; i++)
        json_array_append_new(names, json_name(sort->keys[i].name));
    return names;
}

json_t *document_axis(const struct time_axis *axis)
{
    /* clang-format off */
    return json_pack("{so so so so}",
        "since_ms", json_count(axis->since_ns / NS_PER_MS),
        "until_ms", json_count((axis->until_ns + NS_PER_MS - 1) / NS_PER_MS),
        "first_ms", json_count(axis->first_bucket * axis->step_ns / NS_PER_MS),
        "step_ms", json_count(axis->step_ns / NS_PER_MS));
    /* clang-format on */
}

json_t *document_coverage(const struct selection *selection, const struct coverage *coverage)
{
    uint64_t since_ns = selection->since_ns, until_ns = selection->until_ns;
    /* A sweep is looked for in minutes more than it took. */
    if (selection->sweep.id && g_hash_table_size(coverage->reporting) > 0) {
        since_ns = MAX(since_ns, coverage->start_ns);
        until_ns = until_ns < TIME_MAX_NS ? MIN(until_ns, coverage->end_ns) : until_ns;
    }
    /* clang-format off */
    json_t *json = json_pack("{so so so so so so so sf}",
        "since", since_ns > 0 ? json_time(since_ns) : json_null(),
        "until", until_ns < TIME_MAX_NS ? json_time(until_ns) : json_null(),
        "hosts_matched", json_count(coverage->hosts->len),
        "hosts_reporting", json_count(g_hash_table_size(coverage->reporting)),
        "lost_samples", json_count(coverage->lost.samples),
        "lost_records", json_count(coverage->lost.records),
        "throttles", json_count(coverage->throttles),
        "drop_rate", loss_drop_rate(&coverage->lost, coverage->samples));
    json_object_set_new(json, "thinned", json_boolean(coverage->thinning > 1));
    paused_describe(coverage, json);
    gaps_describe(coverage, json);
    const struct stack_quality *quality = &coverage->quality;
    if (coverage->has_quality)
        json_object_update_new(json, json_pack("{sf sf sf}",
            "complete_stacks", share_of(quality->complete, quality->samples),
            "truncated_stacks", share_of(quality->truncated, quality->samples),
            "named_frames", share_of(quality->named_frames, quality->frames)));
    /* clang-format on */
    return json;
}

void document_write(json_t *document, struct report_output *output)
{
    json_t *warnings = json_array();
    for (unsigned i = 0; i < output->warnings->len; i++)
        json_array_append_new(warnings, json_name(output->warnings->pdata[i]));
    json_object_set_new(document, "warnings", warnings);

    output->mime_type = REPORT_JSON_TYPE;
    document_dump(document, output->body);
}

void document_dump(const json_t *document, FILE *stream)
{
    /* ASCII only: jansson would pass the C1 controls, which terminals obey. */
    json_dumpf(document, stream, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));
    fputc('\n', stream);
}

/* About what jansson allocates for it. */
static size_t json_bytes(json_t *json)
{
    enum {
        VALUE_BYTES = 32,
        CONTAINER_BYTES = 192,
        MEMBER_BYTES = 96
    };
    if (json_is_string(json))
        return 2 * (size_t)VALUE_BYTES + json_string_length(json);
    if (!json_is_array(json) && !json_is_object(json))
        return VALUE_BYTES;
    size_t size_bytes = CONTAINER_BYTES;
    for (size_t i = 0; i < json_array_size(json); i++)
        size_bytes += sizeof(void *) + json_bytes(json_array_get(json, i));
    for (void *member = json_object_iter(json); member;
         member = json_object_iter_next(json, member))
        size_bytes += MEMBER_BYTES + json_bytes(json_object_iter_value(member));
    return size_bytes;
}

bool document_add_row(struct allowance *allowance, json_t *rows, json_t *row)
{
    if (allowance)
        allowance_add(allowance, json_bytes(row));
    json_array_append_new(rows, row);
    return allowance_check(allowance, NULL);
}
