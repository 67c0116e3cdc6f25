#include "common/profile/batch.h"

#include "common/base/text.h"
#include "schema/limits.h"

#include <math.h>
#include <string.h>

struct batch *batch_new(struct stack_table *stacks)
{
    struct batch *batch = g_new0(struct batch, 1);
    batch->labels = ARRAY_NEW(struct label);
    batch->events = ARRAY_NEW(struct batch_event);
    batch->record_counts = ARRAY_NEW(struct record_count);
    batch->cpu_costs = ARRAY_NEW(struct cpu_cost);
    batch->sockets = ARRAY_NEW(struct cpu_socket);
    batch->containers = ARRAY_NEW(struct batch_container);
    batch->threads = ARRAY_NEW(struct batch_thread);
    batch->syscalls = ARRAY_NEW(struct batch_syscall);
    batch->syscall_buckets = ARRAY_NEW(struct syscall_bucket);
    batch->samples = ARRAY_NEW(struct sample);
    batch->stacks = stacks ? stack_table_ref(stacks) : stack_table_new();
    batch->strings = g_string_chunk_new(1024);
    return batch;
}

void batch_free(struct batch *batch)
{
    if (!batch)
        return;
    g_array_unref(batch->labels);
    g_array_unref(batch->events);
    g_array_unref(batch->record_counts);
    g_array_unref(batch->cpu_costs);
    g_array_unref(batch->sockets);
    g_array_unref(batch->containers);
    g_array_unref(batch->threads);
    g_array_unref(batch->syscalls);
    g_array_unref(batch->syscall_buckets);
    g_array_unref(batch->samples);
    stack_table_unref(batch->stacks);
    g_string_chunk_free(batch->strings);
    g_free(batch);
}

const char *batch_intern(struct batch *batch, const char *text)
{
    return text && *text ? g_string_chunk_insert_const(batch->strings, text) : "";
}

static struct label *find_label(const struct batch *batch, const char *key)
{
    ARRAY_FOREACH (struct label, label, batch->labels) {
        if (strcmp(label->key, key) == 0)
            return label;
    }
    return NULL;
}

void batch_set_label(struct batch *batch, const char *key, const char *value)
{
    const struct label label = { batch_intern(batch, key), batch_intern(batch, value) };
    struct label *old = find_label(batch, key);
    if (old)
        *old = label;
    else
        g_array_append_val(batch->labels, label);
}

const char *batch_label(const struct batch *batch, const char *key)
{
    const struct label *label = find_label(batch, key);
    return label ? label->value : NULL;
}

const char *batch_thread_label(const struct batch *batch, const struct batch_thread *thread,
                               const char *key, GString *scratch)
{
    g_autoptr(GHashTable) own =
        thread->labels && *thread->labels
            ? g_uri_parse_params(thread->labels, -1, "&", G_URI_PARAMS_PARSE_RELAXED, NULL)
            : NULL;
    const char *value = own ? g_hash_table_lookup(own, key) : NULL;
    return value ? g_string_assign(scratch, value)->str : batch_label(batch, key);
}

void batch_shift_times(struct batch *batch, uint64_t shift_ns)
{
    batch->header.start_ns += shift_ns;
    batch->header.end_ns += shift_ns;
    ARRAY_FOREACH (struct sample, sample, batch->samples)
        sample->time_ns += shift_ns;
}

void batch_count_records(struct batch *batch, const char *type, uint32_t event, uint64_t count)
{
    ARRAY_FOREACH (struct record_count, row, batch->record_counts) {
        if (row->event == event && strcmp(row->type, type) == 0) {
            count_add(&row->count, count);
            return;
        }
    }
    const struct record_count row = { batch_intern(batch, type), event, count };
    if (count > 0)
        g_array_append_val(batch->record_counts, row);
}

void batch_measure_stacks(struct batch *batch)
{
    ARRAY_FOREACH (struct batch_event, event, batch->events)
        event->samples = 0;
    ARRAY_FOREACH (const struct sample, sample, batch->samples)
        count_add(&ARRAY_AT(struct batch_event, batch->events, sample->event)->samples,
                  sample->count);
    if (batch->has_quality)
        return;

    ARRAY_FOREACH (struct batch_thread, thread, batch->threads)
        thread->quality = (struct stack_quality){ 0 };
    ARRAY_FOREACH (const struct sample, sample, batch->samples) {
        stack_quality_add(&ARRAY_AT(struct batch_thread, batch->threads, sample->thread)->quality,
                          batch->stacks, sample->stack, sample->count);
    }
}

uint64_t batch_event_scale(const struct batch_event *event, uint64_t period)
{
    if (event->running_ns == 0 || event->enabled_ns <= event->running_ns)
        return period;
    return (uint64_t)fmin(round((double)period * share_of(event->enabled_ns, event->running_ns)),
                          0x1p63);
}

bool host_name_check(const char *name, GError **error)
{
    if (!*name || strlen(name) > LIMIT_NAME_BYTES)
        return fail(error, ERROR_USAGE, "the host name has %zu bytes; use 1 to %d", strlen(name),
                    LIMIT_NAME_BYTES);
    g_autofree char *printable = text_to_printable(name);
    if (strcmp(printable, name) != 0)
        return fail(error, ERROR_USAGE,
                    "the host name '%s' is not printable text; remove the bytes shown as \\xNN",
                    printable);
    return true;
}

bool label_parse(const char *text, char **key, char **value, GError **error)
{
    g_auto(GStrv) halves = g_strsplit(text, "=", 2);
    if (g_strv_length(halves) != 2 || !*g_strstrip(halves[0]))
        return fail(error, ERROR_USAGE, "'%s' is not a label; write KEY=VALUE, such as tier=web",
                    text);
    if (strlen(halves[0]) > LIMIT_NAME_BYTES || strlen(g_strstrip(halves[1])) > LIMIT_NAME_BYTES)
        return fail(error, ERROR_USAGE,
                    "label '%.40s' is too long; keep its key and its value to %d bytes each", text,
                    LIMIT_NAME_BYTES);
    *key = g_strdup(halves[0]);
    *value = g_strdup(halves[1]);
    return true;
}

uint64_t batch_paused_ns(const struct batch *batch)
{
    const struct events_stats *stats = &batch->stats;
    uint64_t longest_ns = MAX(stats->syscalls_paused_ns, stats->exits_paused_ns);
    longest_ns = MAX(longest_ns, stats->sideband_paused_ns);
    longest_ns = MAX(longest_ns, stats->scope_paused_ns);
    ARRAY_FOREACH (const struct batch_event, event, batch->events)
        longest_ns = MAX(longest_ns, event->paused_ns);
    return MIN(longest_ns, batch_elapsed_ns(batch));
}
