/* Attaches a sampler's channels to threads, the host or cgroups, and moves them as those change. */
#include "agent/sampler_state.h"

static void target_clear(void *pointer)
{
    struct target *target = pointer;
    attachment_free(target->attachment);
    g_free(target->anchor.folder);
}

GArray *sampler_targets_new(void)
{
    GArray *targets = ARRAY_NEW(struct target);
    g_array_set_clear_func(targets, target_clear);
    return targets;
}

static bool narrows(const struct sampler *sampler, const struct anchor *anchor)
{
    return anchor && anchor->folder &&
           strcmp(anchor->folder, sampler->options.cgroup_mount_point) != 0;
}

bool sampler_is_narrowed(const struct sampler *sampler)
{
    ARRAY_FOREACH (const struct target, target, sampler->targets) {
        if (narrows(sampler, &target->anchor))
            return true;
    }
    return false;
}

/* The anchor may be NULL. */
static bool attach(struct sampler *sampler, struct attachment_target where,
                   const struct anchor *anchor, struct channel *first, struct channel *end,
                   GError **error)
{
    where.cgroup_folder = narrows(sampler, anchor) ? anchor->folder : NULL;
    struct target target = {
        .attachment = attachment_open(where, first, (size_t)(end - first), sampler->cpus,
                                      sampler->options.capture, error),
    };
    if (!target.attachment)
        return false;
    if (anchor)
        target.anchor = (struct anchor){ g_strdup(anchor->folder), anchor->inode };
    g_array_append_val(sampler->targets, target);
    return true;
}

static bool attach_anchor(struct sampler *sampler, const struct anchor *anchor, GError **error)
{
    return attach(sampler, (struct attachment_target){ .pid = -1 }, anchor, sampler->channels,
                  sampler_scoped_end(sampler), error);
}

static bool attach_threads(struct sampler *sampler, GError **error)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task", sampler->options.pid);
    g_autoptr(GDir) folder = g_dir_open(path, 0, error);
    if (!folder)
        return false;
    /* List them first: a thread that starts later inherits the events, and would get them twice. */
    g_autoptr(GArray) threads = ARRAY_NEW(int);
    for (const char *name; (name = g_dir_read_name(folder));) {
        int tid = (int)g_ascii_strtoll(name, NULL, 10);
        g_array_append_val(threads, tid);
    }
    ARRAY_FOREACH (int, tid, threads) {
        if (!attach(sampler, (struct attachment_target){ .pid = *tid }, NULL, sampler->channels,
                    sampler->extra + EXTRA_CHANNELS, error))
            return false;
    }
    return true;
}

static GArray *watch_and_find_anchors(struct sampler *sampler)
{
    const struct sampler_options *options = &sampler->options;
    anchor_watch_renew(&sampler->watch, options->cgroup_mount_point, options->request->cgroups);
    return anchors_find(options->cgroup_mount_point, options->request->cgroups);
}

static bool attach_host(struct sampler *sampler, GError **error)
{
    /* Side-band records are never scoped: a process may map its files and then join the scope. */
    struct channel *sideband = &sampler->extra[SIDEBAND];
    if (!attach(sampler, (struct attachment_target){ .pid = -1 }, NULL, sideband, sideband + 1,
                error))
        return false;
    if (!sampler->options.request->cgroups)
        return attach_anchor(sampler, NULL, error);

    anchor_watch_init(&sampler->watch);
    g_autoptr(GArray) anchors = watch_and_find_anchors(sampler);
    ARRAY_FOREACH (struct anchor, anchor, anchors) {
        if (!attach_anchor(sampler, anchor, error))
            return false;
    }
    sampler_count_switches(sampler);
    return attach(sampler, (struct attachment_target){ .pid = -1, .is_wide = true }, NULL,
                  sampler->channels, sampler_scoped_end(sampler), error);
}

bool sampler_attach_targets(struct sampler *sampler, GError **error)
{
    return sampler->options.pid ? attach_threads(sampler, error) : attach_host(sampler, error);
}

int sampler_cgroup_fd(const struct sampler *sampler)
{
    return sampler->watch.fd;
}

static bool is_attached(const struct sampler *sampler, const struct anchor *anchor)
{
    ARRAY_FOREACH (struct target, target, sampler->targets) {
        if (target->anchor.folder && anchor_equal(&target->anchor, anchor))
            return true;
    }
    return false;
}

static bool is_outdated(const struct target *target, GArray *anchors)
{
    if (!target->anchor.folder)
        return false;
    ARRAY_FOREACH (struct anchor, anchor, anchors) {
        if (anchor_equal(&target->anchor, anchor))
            return false;
    }
    return true;
}

/*
 * Events that fire during a move are missed. So move only from a cgroup that is gone, to cgroups
 * that are still empty, or when samples are being lost anyway, perhaps to a neighbour's storm.
 */
static bool should_move(const struct sampler *sampler, GArray *anchors)
{
    ARRAY_FOREACH (struct target, target, sampler->targets) {
        if (is_outdated(target, anchors) &&
            (sampler->lost_samples || !anchor_exists(&target->anchor)))
            return true;
    }
    ARRAY_FOREACH (struct anchor, anchor, anchors) {
        if (!is_attached(sampler, anchor) && anchor_is_populated(anchor))
            return false;
    }
    return true;
}

static bool move_to(struct sampler *sampler, GArray *anchors, GError **error)
{
    GArray *targets = sampler->targets;
    unsigned old_count = targets->len;
    ARRAY_FOREACH (struct anchor, anchor, anchors) {
        if (!is_attached(sampler, anchor) && !attach_anchor(sampler, anchor, error)) {
            g_array_set_size(targets, old_count);
            return false;
        }
    }
    for (unsigned i = 0; i < targets->len; i++) {
        struct target *target = ARRAY_AT(struct target, targets, i);
        if (i >= old_count || is_outdated(target, anchors))
            attachment_enable(target->attachment, i >= old_count && sampler->is_enabled);
    }
    for (unsigned i = old_count; i-- > 0;) {
        struct target *target = ARRAY_AT(struct target, targets, i);
        if (is_outdated(target, anchors)) {
            attachment_retire(target->attachment, sampler->options.capture);
            g_array_remove_index(targets, i);
        }
    }
    sampler_count_switches(sampler);
    return true;
}

bool sampler_follow_cgroups(struct sampler *sampler, GError **error)
{
    if (!sampler->watch.watches)
        return true;
    g_autoptr(GArray) anchors = watch_and_find_anchors(sampler);
    return !should_move(sampler, anchors) || move_to(sampler, anchors, error);
}

static void mark_wide(struct sampler *sampler, bool is_wide)
{
    for (struct channel *channel = sampler->channels; channel < sampler_scoped_end(sampler);
         channel++)
        channel->is_wide = is_wide && !channel->stays_confined;
}

bool sampler_set_wide(struct sampler *sampler, bool is_wide, GError **error)
{
    mark_wide(sampler, is_wide);
    bool has_opened = true;
    ARRAY_FOREACH (struct target, target, sampler->targets)
        has_opened = has_opened && attachment_open_resumed(target->attachment, sampler->cpus,
                                                           sampler->options.capture, error);
    if (!has_opened)
        mark_wide(sampler, !is_wide);
    /* In this order nothing is counted twice, and least is missed. */
    ARRAY_FOREACH (struct target, target, sampler->targets)
        attachment_disable_moved(target->attachment);
    ARRAY_FOREACH (struct target, target, sampler->targets)
        attachment_enable(target->attachment, sampler->is_enabled);
    ARRAY_FOREACH (struct target, target, sampler->targets)
        attachment_close_moved(target->attachment);
    sampler_count_switches(sampler);
    return has_opened;
}
