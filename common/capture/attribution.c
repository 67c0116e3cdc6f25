#include "common/capture/attribution.h"

#include "common/base/clock.h"
#include "common/base/id_map.h"
#include "common/capture/cgroup_names.h"
#include "common/capture/container_names.h"
#include "common/capture/procfs.h"

/* A move between cgroups sends no record, so a path from /proc is trusted only for so long. */
#define PROC_CGROUP_LIFE_NS NS_PER_SECOND

struct attribution {
    const char *proc_dir;
    struct cgroups *cgroups;
    char **scope; /* NULL keeps everything. */
    const char *const *only_cgroups, *const *only_cids;
    struct cids *cids;
    struct container_names *names; /* NULL if no runtime's files are to be read. */
    uint64_t host_pid_namespace;
    uint64_t batch;             /* Counts from 1. */
    GHashTable *container_rows; /* By the address of the path, as the batch interned it. */
};

struct attribution *attribution_new(const char *proc_dir, struct cgroups *cgroups,
                                    const char *const *scope)
{
    struct attribution *attribution = g_new0(struct attribution, 1);
    attribution->proc_dir = proc_dir;
    attribution->cgroups = cgroups;
    attribution->scope = scope && *scope ? g_strdupv((char **)scope) : NULL;
    attribution->cids = cids_new();
    attribution->host_pid_namespace = procfs_host_pid_namespace(proc_dir);
    attribution->batch = 1;
    attribution->container_rows = id_map_new();
    return attribution;
}

void attribution_free(struct attribution *attribution)
{
    if (!attribution)
        return;
    g_strfreev(attribution->scope);
    cids_free(attribution->cids);
    container_names_free(attribution->names);
    g_hash_table_unref(attribution->container_rows);
    g_free(attribution);
}

void attribution_read_names(struct attribution *attribution, const char *host_root)
{
    attribution->names = container_names_new(host_root);
}

void attribution_narrow(struct attribution *attribution, const char *const *cgroups,
                        const char *const *cids)
{
    attribution->only_cgroups = cgroups;
    attribution->only_cids = cids;
}

static bool is_in_scope(const struct attribution *attribution, const char *cgroup)
{
    const char *const *scope = (const char *const *)attribution->scope;
    if ((scope && !cgroup_scope_contains(scope, cgroup)) ||
        (attribution->only_cgroups && !cgroup_scope_contains(attribution->only_cgroups, cgroup)))
        return false;
    if (!attribution->only_cids)
        return true;
    AUTO(container) container = cids_find(attribution->cids, cgroup);
    return g_strv_contains(attribution->only_cids, container ? container->cid : CID_HOST);
}

static const struct runtime_names *names_of(struct attribution *attribution,
                                            const struct container *container, bool is_starting)
{
    static const struct runtime_names none;
    if (!attribution->names || !container)
        return &none;
    return container_names_get(attribution->names, container, is_starting,
                               clock_now_ns(CLOCK_MONOTONIC));
}

static void learn_names(struct attribution *attribution, const char *cgroup, bool is_starting)
{
    if (!attribution->names || !is_in_scope(attribution, cgroup))
        return;
    AUTO(container) container = cids_find(attribution->cids, cgroup);
    names_of(attribution, container, is_starting);
}

void attribution_see_cgroup(struct attribution *attribution, const char *cgroup)
{
    if (attribution->names)
        container_names_renew(attribution->names, cgroup);
    learn_names(attribution, cgroup, false);
}

void attribution_see_exec(struct attribution *attribution, const char *cgroup,
                          uint64_t pid_namespace)
{
    if (!cgroup)
        return;
    if (pid_namespace && pid_namespace != attribution->host_pid_namespace)
        cids_note_isolated(attribution->cids, cgroup, pid_namespace);
    learn_names(attribution, cgroup, true);
}

void attribution_note(struct attribution *attribution, const struct thread *thread,
                      const char *cgroup)
{
    if (thread->namespaces.pid && thread->namespaces.pid != attribution->host_pid_namespace)
        cids_note_isolated(attribution->cids, cgroup, thread->namespaces.pid);
    else if (g_str_has_prefix(thread->comm, "runc:["))
        cids_note_isolated(attribution->cids, cgroup, 0); /* It takes this name once inside. */
}

/* systemd leaves its units at the root of a v1 perf_event hierarchy. */
static bool is_telling(const struct attribution *attribution, const char *path)
{
    return path && !(cgroups_is_v1(attribution->cgroups) && strcmp(path, "/") == 0);
}

bool attribution_knows_cgroup(struct attribution *attribution, uint64_t cgroup_id)
{
    return cgroups_path(attribution->cgroups, cgroup_id) != NULL;
}

bool attribution_trusts(struct attribution *attribution, uint64_t cgroup_id)
{
    return cgroup_id && is_telling(attribution, cgroups_path(attribution->cgroups, cgroup_id));
}

bool attribution_excludes(struct attribution *attribution, uint64_t cgroup_id)
{
    const char *path =
        attribution->scope && cgroup_id ? cgroups_path(attribution->cgroups, cgroup_id) : NULL;
    return is_telling(attribution, path) && !is_in_scope(attribution, path);
}

static const char *find_cgroup(struct attribution *attribution, struct thread *thread,
                               const struct record *record)
{
    uint64_t id = record->sample.cgroup;
    const char *path = id ? cgroups_path(attribution->cgroups, id) : NULL;
    thread->cached.expires_ns = UINT64_MAX;
    if (is_telling(attribution, path))
        return path;
    g_autofree char *from_proc = procfs_cgroup(attribution->proc_dir, thread->tid);
    thread_set_cgroup(thread, from_proc);
    thread->cached.expires_ns = record->time_ns + PROC_CGROUP_LIFE_NS;
    if (thread->cgroup)
        return thread->cgroup;
    return path ? path : "";
}

static uint32_t container_row(struct attribution *attribution, struct batch *batch,
                              const char *cgroup)
{
    const struct batch_container container = { .cid = CID_HOST,
                                               .cgroup = batch_intern(batch, cgroup) };
    uint32_t row = id_map_get(attribution->container_rows, (uintptr_t)container.cgroup);
    if (row == ID_NONE) {
        row = g_array_append_val(batch->containers, container)->len - 1;
        id_map_set(attribution->container_rows, (uintptr_t)container.cgroup, row);
        learn_names(attribution, cgroup, false);
    }
    return row;
}

static uint32_t thread_row(struct attribution *attribution, struct batch *batch,
                           const struct thread *thread, const char *cgroup)
{
    attribution_note(attribution, thread, cgroup);
    if (!is_in_scope(attribution, cgroup))
        return ID_NONE;
    const struct batch_thread row = {
        .pid = thread->process->pid,
        .tid = thread->tid,
        .comm = batch_intern(batch, thread->comm),
        .container = container_row(attribution, batch, cgroup),
        .cidns = thread->namespaces.cgroup,
    };
    if (thread->cached.batch == attribution->batch && thread->cached.row != ID_NONE &&
        batch_thread_at(batch, thread->cached.row)->container == row.container)
        return thread->cached.row;
    return g_array_append_val(batch->threads, row)->len - 1;
}

uint32_t attribution_row(struct attribution *attribution, struct batch *batch,
                         struct thread *thread, const struct record *record)
{
    if (thread->cached.batch != attribution->batch ||
        thread->cached.cgroup_id != record->sample.cgroup ||
        record->time_ns > thread->cached.expires_ns) {
        const char *cgroup = find_cgroup(attribution, thread, record);
        thread->cached.row = thread_row(attribution, batch, thread, cgroup);
        thread->cached.batch = attribution->batch;
        thread->cached.cgroup_id = record->sample.cgroup;
    }
    return thread->cached.row;
}

static void name_row(struct attribution *attribution, struct batch *batch,
                     struct batch_container *row)
{
    AUTO(container) container = cids_find(attribution->cids, row->cgroup);
    const struct runtime_names *names = names_of(attribution, container, false);
    g_autofree char *pod_uid = cgroup_pod_uid(row->cgroup);
    g_autofree char *unit = cgroup_unit(row->cgroup);
    row->cid = batch_intern(batch, container ? container->cid : CID_HOST);
    row->name = batch_intern(batch, names->name);
    row->image = batch_intern(batch, names->image);
    row->pod = batch_intern(batch, names->pod ? names->pod : pod_uid);
    row->namespace = batch_intern(batch, names->namespace);
    row->unit = batch_intern(batch, unit);
}

void attribution_finish(struct attribution *attribution, struct batch *batch)
{
    ARRAY_FOREACH (struct batch_container, row, batch->containers)
        name_row(attribution, batch, row);
    if (attribution->names)
        container_names_age(attribution->names);
    cids_age(attribution->cids);
    g_hash_table_remove_all(attribution->container_rows);
    attribution->batch++;
}
