#include "collector/query/paused.h"

#include <string.h>

static int compare(const void *left_pointer, const void *right_pointer, G_GNUC_UNUSED void *context)
{
    const struct paused *left = left_pointer, *right = right_pointer;
    return left->kind != right->kind ? (int)left->kind - (int)right->kind
                                     : strcmp(left->event, right->event);
}

static void paused_free(void *pointer)
{
    struct paused *paused = pointer;
    g_free(paused->event);
    g_hash_table_unref(paused->hosts);
    g_free(paused);
}

GTree *paused_tree_new(void)
{
    return g_tree_new_full(compare, NULL, paused_free, NULL);
}

void paused_add(GTree *tree, enum paused_kind kind, const char *event, const char *host,
                uint64_t time_ns)
{
    if (time_ns == 0)
        return;
    struct paused *paused =
        g_tree_lookup(tree, &(struct paused){ .kind = kind, .event = (char *)event });
    if (!paused) {
        paused = g_new(struct paused, 1);
        *paused = (struct paused){ kind, g_strdup(event), 0,
                                   g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL) };
        g_tree_insert(tree, paused, paused);
    }
    count_add(&paused->time_ns, time_ns);
    g_hash_table_add(paused->hosts, g_strdup(host));
}

void paused_add_stats(GTree *tree, const struct batch *batch)
{
    paused_add(tree, PAUSED_SIDEBAND, "", batch->header.host, batch->stats.sideband_paused_ns);
    paused_add(tree, PAUSED_SYSCALLS, "", batch->header.host, batch->stats.syscalls_paused_ns);
    paused_add(tree, PAUSED_EXITS, "", batch->header.host, batch->stats.exits_paused_ns);
    paused_add(tree, PAUSED_SCOPE, "", batch->header.host, batch->stats.scope_paused_ns);
    paused_add(tree, PAUSED_FILTER, "", batch->header.host, batch->stats.filter_paused_ns);
}
