#include "collector/report/paused_json.h"

#include "common/base/text.h"
#include "common/profile/overhead.h"

#define HARDLY_RAN_SHARE 0.999

static const struct {
    const char *name, *subject, *effect;
} kinds[PAUSED_KINDS] = {
    [PAUSED_EVENT] = { "event", NULL, "its periods are rough estimates from the rest" },
    [PAUSED_SIDEBAND] = { "sideband", "fork, exec and mmap records",
                          "short-lived processes may lack names" },
    [PAUSED_SYSCALLS] = { "syscalls", "--syscalls",
                          "calls and totals are those of the rest, and long calls are missed" },
    [PAUSED_EXITS] = { "exits", "the naming of brief threads",
                       "their faults and run time are under [others]" },
    [PAUSED_SCOPE] = { "scope", "keeping its fault counters to --cgroup",
                       "the totals include the faults of other cgroups" },
    [PAUSED_FILTER] = { "filter", "the kernel's filter for --cgroup",
                        "other cgroups' samples took some of the budget, and losses are "
                        "estimates" },
};

/* Of the time that those hosts' batches cover. */
static double share_paused(const struct coverage *coverage, const struct paused *paused)
{
    uint64_t elapsed_ns = 0;
    g_autofree void **hosts = g_hash_table_get_keys_as_array(paused->hosts, NULL);
    for (void **host = hosts; *host; host++) {
        const struct overhead *overhead = g_hash_table_lookup(coverage->overheads, *host);
        count_add(&elapsed_ns, overhead->elapsed_ns);
    }
    return share_of(MIN(paused->time_ns, elapsed_ns), elapsed_ns);
}

void paused_describe(const struct coverage *coverage, json_t *json)
{
    json_t *list = json_array();
    for (GTreeNode *node = g_tree_node_first(coverage->paused); node;
         node = g_tree_node_next(node)) {
        const struct paused *paused = g_tree_node_key(node);
        /* clang-format off */
        json_array_append_new(list, json_pack("{ss so so so sf}",
            "kind", kinds[paused->kind].name,
            "event", paused->kind == PAUSED_EVENT ? json_name(paused->event) : json_null(),
            "hosts", json_count(g_hash_table_size(paused->hosts)),
            "paused_ns", json_count(paused->time_ns),
            "share", share_paused(coverage, paused)));
        /* clang-format on */
    }
    json_object_set_new(json, "paused", list);
}

static char *list_hosts(const struct coverage *coverage, const struct paused *paused)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (unsigned i = 0; i < coverage->hosts->len; i++) {
        const struct host_info *host = coverage->hosts->pdata[i];
        if (g_hash_table_contains(paused->hosts, host->name))
            g_ptr_array_add(names, host->name);
    }
    return text_list(names);
}

static const char *effect_of(const struct paused *paused, double share)
{
    if (g_str_equal(paused->event, "off-cpu"))
        return "waits that were not seen are under each thread's longest known one, or have no "
               "stack";
    if (paused->kind == PAUSED_EVENT && share > HARDLY_RAN_SHARE)
        return "too little of it ran to say what its totals were";
    return kinds[paused->kind].effect;
}

void paused_warn(const struct coverage *coverage, enum paused_kind kind,
                 struct report_output *output)
{
    for (GTreeNode *node = g_tree_node_first(coverage->paused); node;
         node = g_tree_node_next(node)) {
        const struct paused *paused = g_tree_node_key(node);
        if (paused->kind != kind)
            continue;
        g_autofree char *hosts = list_hosts(coverage, paused);
        const double share = share_paused(coverage, paused);
        document_warn(output,
                      "to keep to the budget %s paused %s for %.1f%% of the time, so %s; raise "
                      "--budget (in a sweep, --sweep-budget) to see more",
                      hosts, kinds[kind].subject ? kinds[kind].subject : paused->event, 100 * share,
                      effect_of(paused, share));
    }
}
