#include "collector/query/coverage.h"

#include "common/base/id_map.h"
#include "common/base/text.h"
#include "common/profile/overhead.h"

enum {
    HOST_BYTES = 2048, /* What a report keeps about a host, beside its rows. */
};

struct pass {
    const struct source *source;
    const struct selection *selection;
    const struct batch_visitor *visitor;
    struct coverage *coverage;
    struct sequences *sequences;
};

static bool wants_host(const char *name, void *context)
{
    const struct pass *pass = context;
    return selection_has_host_name(pass->selection, name);
}

static void add_name(GHashTable *names, const char *name)
{
    if (!g_hash_table_contains(names, name))
        g_hash_table_add(names, g_strdup(name));
}

static void free_overhead(void *overhead)
{
    overhead_clear(overhead);
    g_free(overhead);
}

static void add_overhead(GHashTable *overheads, const struct batch *batch)
{
    struct overhead *overhead = g_hash_table_lookup(overheads, batch->header.host);
    if (!overhead) {
        overhead = g_new0(struct overhead, 1);
        g_hash_table_insert(overheads, g_strdup(batch->header.host), overhead);
    }
    overhead_add(overhead, batch);
}

static bool visit_batch(const struct batch *batch, void *context, GError **error)
{
    const struct pass *pass = context;
    struct coverage *coverage = pass->coverage;
    allowance_hold(pass->source->allowance, coverage,
                   (size_t)g_hash_table_size(coverage->reporting) * HOST_BYTES);
    if (!source_check(pass->source, error))
        return false;
    /* One that the selection leaves out is still no gap. */
    if (batch->header.sweep == pass->selection->sweep.id)
        sequences_add(pass->sequences, batch);
    if (!selection_has_batch(pass->selection, batch))
        return true;

    if (g_hash_table_size(coverage->reporting) == 0 || batch->header.start_ns < coverage->start_ns)
        coverage->start_ns = batch->header.start_ns;
    coverage->end_ns = MAX(coverage->end_ns, batch->header.end_ns);
    add_name(coverage->reporting, batch->header.host);
    add_overhead(coverage->overheads, batch);
    struct events_stats selected = { 0 };
    bool all_selected = true;
    ARRAY_FOREACH (const struct batch_event, event, batch->events) {
        add_name(coverage->events, event->name);
        if (!selection_has_event(pass->selection, event->name)) {
            all_selected = false;
            continue;
        }
        count_add(&coverage->samples, event->samples);
        coverage->thinning = MAX(coverage->thinning, event->thinning);
        paused_add(coverage->paused, PAUSED_EVENT, event->name, batch->header.host,
                   event->paused_ns);
        loss_add(&selected.lost, &event->lost);
        count_add(&selected.throttles, event->throttles);
    }
    /* The batch's totals also hold losses that no event could be found for. */
    const struct events_stats *stats = all_selected ? &batch->stats : &selected;
    loss_add(&coverage->lost, &stats->lost);
    count_add(&coverage->throttles, stats->throttles);
    count_add(&coverage->lost_sideband, batch->stats.lost_sideband);
    paused_add_stats(coverage->paused, batch);
    return pass->visitor->visit(batch, pass->visitor->context, error);
}

static bool visit_sums(const struct batch *sums, uint32_t *groups, void *context, GError **error)
{
    const struct pass *pass = context;
    if (!source_check(pass->source, error))
        return false;
    for (unsigned i = 0; groups && i < sums->samples->len; i++)
        groups[i] = ID_NONE;
    const bool is_selected = sums_are_of_fleet(sums) ? !pass->selection->sweep.id
                                                     : selection_has_batch(pass->selection, sums);
    return !is_selected || pass->visitor->visit_sums(sums, groups, pass->visitor->context, error);
}

static void visit_stack(uint32_t group, uint32_t stack, uint64_t samples, uint64_t period,
                        void *context)
{
    const struct pass *pass = context;
    if (allowance_check(pass->source->allowance, NULL))
        pass->visitor->visit_stack(group, stack, samples, period, pass->visitor->context);
}

static bool find_stand_in(uint32_t *stack, void *context, GError **error)
{
    const struct pass *pass = context;
    return pass->visitor->find_stand_in(stack, pass->visitor->context, error);
}

static bool fail_for_no_hosts(const struct selection *selection, const GPtrArray *known,
                              GError **error)
{
    g_autoptr(GString) asked = g_string_new(NULL);
    for (unsigned i = 0; i < selection->hosts->len; i++)
        g_string_append_printf(asked, "%s '%s'", i ? " or" : "",
                               (char *)selection->hosts->pdata[i]);
    ARRAY_FOREACH (const struct filter, label, selection->labels)
        g_string_append_printf(asked, "%s the label %s=%s", asked->len ? " with" : "", label->label,
                               (char *)label->globs->pdata[0]);
    if (known->len == 0)
        return fail(error, ERROR_NOT_FOUND,
                    "no host matches%s, as none has reported yet; start fleetprof-agent on one",
                    asked->str);

    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (unsigned i = 0; i < known->len; i++)
        g_ptr_array_add(names, ((struct host_info *)known->pdata[i])->name);
    g_autofree char *list = text_list(names);
    return fail(
        error, ERROR_NOT_FOUND,
        "no host matches%s; choose from %s ('fleetprof hosts' lists them with their labels)",
        asked->str, list);
}

struct coverage *coverage_scan(struct source *source, const struct selection *selection,
                               const struct batch_visitor *visitor, GError **error)
{
    AUTO(coverage) coverage = g_new0(struct coverage, 1);
    coverage->hosts = g_ptr_array_new();
    coverage->reporting = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    coverage->overheads = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_overhead);
    coverage->events = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    coverage->paused = paused_tree_new();
    coverage->gaps = ARRAY_NEW(struct gap);
    coverage->shared_names = g_ptr_array_new();

    AUTO(sequences) sequences = sequences_new();
    struct pass pass = { source, selection, visitor, coverage, sequences };
    const struct scan scan = {
        .since_ns = selection->since_ns,
        .until_ns = selection->until_ns,
        .needs = visitor->needs,
        .time_quantum_ns = visitor->time_quantum_ns,
        .wants_host = wants_host,
        .visit = visit_batch,
        .visit_sums = visitor->visit_sums ? visit_sums : NULL,
        .visit_stack = visit_stack,
        .find_stand_in = visitor->find_stand_in ? find_stand_in : NULL,
        .context = &pass,
    };
    if (!source->ops->scan(source, &scan, error) || !source_check(source, error))
        return NULL;

    /* What has expired is no gap. */
    struct selection kept = *selection;
    kept.since_ns = MAX(selection->since_ns, source->expired_until_ns);
    const GPtrArray *known = source->ops->hosts(source);
    bool any_matches = g_hash_table_size(coverage->reporting) > 0;
    for (unsigned i = 0; i < known->len; i++) {
        struct host_info *host = known->pdata[i];
        bool matches = selection_has_host(selection, host);
        any_matches |= matches;
        /* Nothing is due from an imported host. */
        matches &= host->has_agent || !source->is_collector || selection->lists_hosts ||
                   selection->hosts->len > 0;
        /* One that joined the fleet after the range is not missing from it. */
        if ((matches && host->first_ns < selection->until_ns) ||
            g_hash_table_contains(coverage->reporting, host->name))
            g_ptr_array_add(coverage->hosts, host);
        if (g_hash_table_contains(coverage->reporting, host->name) &&
            sequences_review(sequences, host, &kept, source->is_collector, coverage->gaps))
            g_ptr_array_add(coverage->shared_names, host->name);
    }
    if (!any_matches && (selection->hosts->len > 0 || selection->labels->len > 0)) {
        fail_for_no_hosts(selection, known, error);
        return NULL;
    }
    return g_steal_pointer(&coverage);
}

void coverage_free(struct coverage *coverage)
{
    if (!coverage)
        return;
    g_ptr_array_unref(coverage->hosts);
    g_hash_table_unref(coverage->reporting);
    g_hash_table_unref(coverage->events);
    g_hash_table_unref(coverage->overheads);
    g_tree_unref(coverage->paused);
    g_array_unref(coverage->gaps);
    g_ptr_array_unref(coverage->shared_names);
    g_free(coverage);
}
