#include "collector/store/catalogue.h"

#include <string.h>

enum {
    GROUP_HOSTS = 32,
};

/* Holds its hosts for the catalogues that share it, so a draft takes one reference for them all. */
struct host_group {
    unsigned references;
    struct catalogue_host *hosts[GROUP_HOSTS];
};

static struct catalogue_host *host_ref(struct catalogue_host *host)
{
    __atomic_add_fetch(&host->references, 1, __ATOMIC_RELAXED);
    return host;
}

static void host_unref(void *pointer)
{
    struct catalogue_host *host = pointer;
    if (__atomic_sub_fetch(&host->references, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    g_free(host->info.name);
    g_hash_table_unref(host->info.labels);
    g_free(host->info.version);
    g_free(host->info.kernel);
    g_free(host);
}

static void *group_ref(const void *pointer, G_GNUC_UNUSED void *unused)
{
    struct host_group *group = (void *)pointer;
    __atomic_add_fetch(&group->references, 1, __ATOMIC_RELAXED);
    return group;
}

static void group_unref(void *pointer)
{
    struct host_group *group = pointer;
    if (!group || __atomic_sub_fetch(&group->references, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    for (size_t i = 0; i < GROUP_HOSTS && group->hosts[i]; i++)
        host_unref(group->hosts[i]);
    g_free(group);
}

/* Takes over the host, in place of the one that had its number. */
static void hold_host(struct catalogue *draft, struct catalogue_host *host)
{
    if (host->number / GROUP_HOSTS == draft->groups->len)
        g_ptr_array_add(draft->groups, NULL);
    void **place = &draft->groups->pdata[host->number / GROUP_HOSTS];
    struct host_group *group = *place;
    if (!group || __atomic_load_n(&group->references, __ATOMIC_ACQUIRE) > 1) {
        struct host_group *shared = group;
        group = *place = group_ref(g_new0(struct host_group, 1), NULL);
        for (size_t i = 0; shared && i < GROUP_HOSTS && shared->hosts[i]; i++)
            group->hosts[i] = host_ref(shared->hosts[i]);
        group_unref(shared);
    }
    struct catalogue_host **held = &group->hosts[host->number % GROUP_HOSTS];
    if (*held)
        host_unref(*held);
    *held = host;
}

/* A host with no labels yet, and its own copy of the strings in `info`. */
static struct catalogue_host *host_new(const struct host_info *info)
{
    struct catalogue_host *host = g_new0(struct catalogue_host, 1);
    host->references = 1;
    host->info = *info;
    host->info.name = g_strdup(info->name);
    host->info.labels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    host->info.version = g_strdup(info->version);
    host->info.kernel = g_strdup(info->kernel);
    return host;
}

static void copy_label(void *key, void *value, void *labels)
{
    g_hash_table_insert(labels, g_strdup(key), g_strdup(value));
}

static struct catalogue_host *host_copy(const struct catalogue_host *old)
{
    struct catalogue_host *host = host_new(&old->info);
    g_hash_table_foreach(old->info.labels, copy_label, host->info.labels);
    return host;
}

/* It borrows the strings, and has no labels. */
static struct host_info info_from_header(const struct batch_header *header, uint64_t received_ns)
{
    return (struct host_info){
        .name = (char *)header->host,
        .first_ns = header->start_ns,
        .last_ns = header->sweep ? header->start_ns : header->end_ns,
        .last_seen_ns = received_ns,
        .interval_ns = header->interval_ns,
        .is_running = header->origin == BATCH_FROM_AGENT && !header->is_final && !header->sweep,
        .has_agent = header->origin == BATCH_FROM_AGENT,
        .version = (char *)(header->version ? header->version : ""),
        .kernel = (char *)(header->kernel ? header->kernel : ""),
    };
}

static struct catalogue_host *host_from_batch(const struct batch *batch, uint64_t received_ns)
{
    const struct host_info info = info_from_header(&batch->header, received_ns);
    struct catalogue_host *host = host_new(&info);
    ARRAY_FOREACH (const struct label, label, batch->labels)
        copy_label((char *)label->key, (char *)label->value, host->info.labels);
    return host;
}

static void catalogue_clear(void *catalogue)
{
    g_ptr_array_unref(((struct catalogue *)catalogue)->hosts);
    g_ptr_array_unref(((struct catalogue *)catalogue)->groups);
}

struct catalogue *catalogue_draft(const struct catalogue *base)
{
    struct catalogue *draft = g_atomic_rc_box_new0(struct catalogue);
    draft->hosts = base ? g_ptr_array_copy(base->hosts, NULL, NULL) : g_ptr_array_new();
    draft->groups = base ? g_ptr_array_copy(base->groups, group_ref, NULL)
                         : g_ptr_array_new_with_free_func(group_unref);
    draft->newest_batch = base ? base->newest_batch : 0;
    return draft;
}

void catalogue_discard(struct catalogue *draft)
{
    if (draft)
        g_atomic_rc_box_release_full(draft, catalogue_clear);
}

void catalogue_slot_init(struct snapshot_slot *slot, struct catalogue *first)
{
    snapshot_slot_init(slot, first, catalogue_clear);
}

/* Sets *position to where the host is, or else to where it belongs. */
static struct catalogue_host *search(const struct catalogue *catalogue, const char *name,
                                     guint *position)
{
    guint low = 0, high = catalogue->hosts->len;
    while (low < high) {
        *position = low + (high - low) / 2;
        struct catalogue_host *host = catalogue->hosts->pdata[*position];
        int order = strcmp(name, host->info.name);
        if (order == 0)
            return host;
        if (order < 0)
            high = *position;
        else
            low = *position + 1;
    }
    *position = low;
    return NULL;
}

const struct catalogue_host *catalogue_find(const struct catalogue *catalogue, const char *name)
{
    guint position;
    return search(catalogue, name, &position);
}

/* Whether the batch is to describe its host from now on, as against one that came late. */
static bool catalogue_is_latest(const struct catalogue *catalogue, const struct batch *batch)
{
    const struct catalogue_host *host = catalogue_find(catalogue, batch->header.host);
    if (batch->header.sweep)
        return !host;
    /* An agent knows its host better than any file does. */
    if (host && host->info.has_agent != (batch->header.origin == BATCH_FROM_AGENT))
        return !host->info.has_agent;
    /* A batch dated in the future must not outrank those sent after the clock is put right. */
    return !host || batch->header.end_ns >= MIN(host->info.last_ns, host->info.last_seen_ns);
}

static bool has_same_labels(const struct host_info *info, const struct batch *batch)
{
    ARRAY_FOREACH (const struct label, label, batch->labels) {
        if (g_strcmp0(g_hash_table_lookup(info->labels, label->key), label->value) != 0)
            return false;
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, info->labels);
    for (void *key; g_hash_table_iter_next(&iterator, &key, NULL);) {
        if (!batch_label(batch, key))
            return false;
    }
    return true;
}

bool catalogue_is_news(const struct catalogue *catalogue, const struct batch *batch)
{
    const struct catalogue_host *host = catalogue_find(catalogue, batch->header.host);
    if (!host || !catalogue_is_latest(catalogue, batch))
        return !host;
    const struct host_info *old = &host->info, new = info_from_header(&batch->header, 0);
    return old->interval_ns != new.interval_ns || old->is_running != new.is_running ||
           old->has_agent != new.has_agent || !g_str_equal(old->version, new.version) ||
           !g_str_equal(old->kernel, new.kernel) || !has_same_labels(old, batch);
}

struct catalogue_host *catalogue_add(struct catalogue *draft, const struct batch *batch,
                                     uint64_t received_ns)
{
    guint position;
    struct catalogue_host *old = search(draft, batch->header.host, &position);
    struct catalogue_host *host = !old || catalogue_is_latest(draft, batch)
                                      ? host_from_batch(batch, received_ns)
                                      : host_copy(old);
    host->number = old ? old->number : draft->hosts->len;
    if (!old) {
        hold_host(draft, host);
        g_ptr_array_insert(draft->hosts, (int)position, host);
        return host;
    }
    host->id = old->id;
    host->info.first_ns = MIN(old->info.first_ns, batch->header.start_ns);
    if (!batch->header.sweep)
        host->info.last_ns = MAX(old->info.last_ns, batch->header.end_ns);
    /* An agent is alive even if it sends a backlog, or its clock was put back. */
    if (batch->header.origin == BATCH_FROM_AGENT && !batch->header.sweep)
        host->info.last_seen_ns = header_is_opening(&batch->header) && old->info.has_agent
                                      ? old->info.last_seen_ns
                                      : received_ns;
    draft->hosts->pdata[position] = host;
    hold_host(draft, host);
    return host;
}

void catalogue_remove(struct catalogue *draft, const char *name)
{
    guint position;
    if (search(draft, name, &position))
        g_ptr_array_remove_index(draft->hosts, position);
}
