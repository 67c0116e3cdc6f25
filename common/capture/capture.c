#include "common/capture/capture.h"

#include "common/base/clock.h"
#include "common/base/id_map.h"
#include "common/capture/capture_state.h"
#include "common/capture/procfs.h"
#include "common/profile/batch_codec.h"

enum {
    ORDER_BYTES = 2 << 20,
    BRIEF_BATCH_SAMPLES = 4096,     /* Of one that is only summed: it stays in the CPU's cache. */
    REPLAY_ORDER_BYTES = 128 << 20, /* A round holds a ring for each CPU. Touched only as needed. */
};

/* Reads now what may be gone by the flush. Returns a binary for a mapping, or an exec's facts. */
static void *read_early(struct capture *capture, const struct record *record)
{
    if (record->type == PERF_RECORD_CGROUP) {
        cgroups_add(capture->cgroups, record->cgroup.id, record->cgroup.path);
        attribution_see_cgroup(capture->attribution, record->cgroup.path);
    }

    if ((record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2) &&
        record->mmap.is_code && record_mode(record) != PERF_RECORD_MISC_KERNEL) {
        struct binary *binary = binaries_get(capture->binaries, &record->mmap);
        if (!capture->is_replay)
            binaries_hold(capture->binaries, binary, record->tid, record->mmap.start,
                          record->mmap.size_bytes);
        if (binary->is_anonymous && capture->proc_dir)
            jit_maps_hold(capture->jit_maps, record->pid, record->tid, record->time_ns);
        /* Again at its turn, as the samples still before it may bring the old mapping back. */
        unwinder_note_mapping(capture->unwinder, record->pid, &record->mmap, binary);
        return binary;
    }
    if (record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC) &&
        capture->proc_dir) {
        struct exec_facts *facts = g_new0(struct exec_facts, 1);
        facts->namespaces = procfs_namespaces(capture->proc_dir, record->tid);
        facts->cgroup = procfs_cgroup(capture->proc_dir, record->tid);
        attribution_see_exec(capture->attribution, facts->cgroup, facts->namespaces.pid);
        return facts;
    }
    return NULL;
}

struct capture *capture_new(const struct capture_options *options)
{
    struct capture *capture = g_new0(struct capture, 1);
    capture->proc_dir = g_strdup(options->proc_dir);
    capture->kernel_namer = options->kernel_namer;
    capture->skip_idle = options->skip_idle;
    capture->is_replay = options->files;
    capture->is_swapped = options->is_swapped;
    capture->own_cgroups = options->cgroups ? NULL : cgroups_new(NULL);
    capture->cgroups = options->cgroups ? options->cgroups : capture->own_cgroups;
    capture->sources = ARRAY_NEW(struct record_source);
    capture->sources_by_id = id_map_new();
    capture->periods_by_id = id_map_new();
    capture->retired_ids = ARRAY_NEW(struct retired_id);
    capture->order =
        order_new(capture->is_replay ? REPLAY_ORDER_BYTES : ORDER_BYTES, capture_deliver, capture);
    capture->binaries = binaries_new(capture->proc_dir, options->files);
    capture->counters = counters_new();
    capture->tasks = tasks_new(capture->proc_dir, capture->binaries);
    capture->unwinder = unwinder_new(capture->binaries);
    capture->jit_maps =
        jit_maps_new(capture->proc_dir, options->files ? symbol_files_root(options->files) : NULL);
    capture->stacks = stacks_new(capture->proc_dir, capture->binaries, capture->jit_maps,
                                 options->files, options->stacks);
    capture->waits = waits_new();
    capture->attribution = attribution_new(capture->proc_dir, capture->cgroups, options->scope);
    attribution_narrow(capture->attribution, options->only_cgroups, options->only_cids);
    if (options->host_root)
        attribution_read_names(capture->attribution, options->host_root);
    capture->batch = batch_new(stacks_table(capture->stacks));
    return capture;
}

void capture_free(struct capture *capture)
{
    if (!capture)
        return;
    order_flush(capture->order, UINT64_MAX); /* Delivery frees what waiting records hold. */
    order_free(capture->order);
    batch_free(capture->batch);
    attribution_free(capture->attribution);
    counters_free(capture->counters);
    waits_free(capture->waits);
    stacks_free(capture->stacks);
    jit_maps_free(capture->jit_maps);
    unwinder_free(capture->unwinder);
    tasks_free(capture->tasks);
    binaries_free(capture->binaries);
    g_hash_table_unref(capture->sources_by_id);
    g_array_unref(capture->retired_ids);
    g_hash_table_unref(capture->periods_by_id);
    ARRAY_FOREACH (struct record_source, source, capture->sources) {
        trace_format_free(source->trace_format);
        g_clear_pointer(&source->periods, g_array_unref);
        g_clear_pointer(&source->outside, g_array_unref);
    }
    g_array_unref(capture->sources);
    cgroups_free(capture->own_cgroups);
    g_free(capture->proc_dir);
    g_free(capture);
}

uint32_t capture_add_event(struct capture *capture, const struct batch_event *event)
{
    const struct batch_event row = {
        .name = batch_intern(capture->batch, event->name),
        .unit = batch_intern(capture->batch, event->unit),
        .group = batch_intern(capture->batch, event->group),
        .frequency_hz = event->frequency_hz,
        .fixed_period = event->fixed_period,
    };
    return g_array_append_val(capture->batch->events, row)->len - 1;
}

uint32_t capture_add_source(struct capture *capture, const struct perf_event_attr *attr,
                            uint32_t event)
{
    /* Not at the first sample: short-lived processes would come and go unseen meanwhile. */
    if (event != EVENT_NONE && !(attr->exclude_kernel && attr->exclude_callchain_kernel))
        stacks_load_kernel(capture->stacks, capture->kernel_namer);
    const struct record_source source = { .attr = *attr, .event = event };
    return g_array_append_val(capture->sources, source)->len - 1;
}

void capture_set_trace_format(struct capture *capture, uint32_t source, struct trace_format *format)
{
    trace_format_free(source_at(capture, source)->trace_format);
    source_at(capture, source)->trace_format = format;
}

void capture_set_machine(struct capture *capture, const char *machine)
{
    capture->is_x86_64 = g_strcmp0(machine, "x86_64") == 0 && !capture->is_swapped;
}

void capture_set_unwinder(struct capture *capture, uint32_t source, struct unwind_peer *peer)
{
    source_at(capture, source)->is_unwound = true;
    unwinder_set_peer(capture->unwinder, peer);
}

void capture_set_period(struct capture *capture, uint32_t source, uint64_t period, uint64_t from_ns)
{
    struct record_source *changed = source_at(capture, source);
    if (!changed->periods)
        changed->periods = ARRAY_NEW(struct period_change);
    /* The rings may still hold samples from before several changes. */
    if (changed->periods->len == MAX_PERIOD_CHANGES)
        g_array_remove_index(changed->periods, 0);
    g_array_append_vals(changed->periods, &(struct period_change){ from_ns, period }, 1);
}

void capture_set_off_cpu(struct capture *capture, uint32_t source)
{
    source_at(capture, source)->is_off_cpu = true;
}

uint32_t capture_thread_row(struct capture *capture, const struct thread_sighting *sighting)
{
    /* Before the thread is looked up, which may read /proc. */
    if (attribution_excludes(capture->attribution, sighting->cgroup_id))
        return ID_NONE;
    const struct record record = { .pid = sighting->pid,
                                   .tid = sighting->tid,
                                   .time_ns = sighting->time_ns,
                                   .sample.cgroup = sighting->cgroup_id };
    struct thread *thread = tasks_thread(capture->tasks, &record);
    if (*thread->comm == ':' && strcmp(thread->comm, sighting->comm) != 0) {
        g_strlcpy(thread->comm, sighting->comm, sizeof(thread->comm));
        thread->cached.batch = 0;
    }
    return attribution_row(capture->attribution, capture->batch, thread, &record);
}

bool capture_knows_thread(const struct capture *capture, uint32_t pid, uint32_t tid)
{
    return tasks_has_thread(capture->tasks, pid, tid);
}

bool capture_knows_cgroup(struct capture *capture, uint64_t id)
{
    return attribution_knows_cgroup(capture->attribution, id);
}

uint64_t capture_take_pushed(struct capture *capture, uint32_t source)
{
    const uint64_t pushed = source_at(capture, source)->pushed;
    source_at(capture, source)->pushed = 0;
    return pushed;
}

struct sample_sum *capture_outside_sums(struct capture *capture, uint32_t source,
                                        unsigned cpu_count)
{
    GArray **sums = &source_at(capture, source)->outside;
    *sums = g_array_set_size(*sums ? *sums : ARRAY_NEW(struct sample_sum), cpu_count);
    return ARRAY_AT(struct sample_sum, *sums, 0);
}

void capture_add_id(struct capture *capture, uint32_t source, uint64_t id)
{
    id_map_set(capture->sources_by_id, id, source);
}

void capture_set_own_period(struct capture *capture, uint64_t id, uint32_t period)
{
    id_map_set(capture->periods_by_id, id, period);
}

void capture_retire_id(struct capture *capture, uint64_t id, uint64_t now_ns)
{
    g_array_append_vals(capture->retired_ids, &(struct retired_id){ id, now_ns }, 1);
}

static void forget_ids(struct capture *capture, uint64_t until_ns)
{
    unsigned count = 0;
    ARRAY_FOREACH (const struct retired_id, retired, capture->retired_ids) {
        if (retired->time_ns > until_ns)
            break;
        g_hash_table_remove(capture->sources_by_id, GSIZE_TO_POINTER(retired->id));
        g_hash_table_remove(capture->periods_by_id, GSIZE_TO_POINTER(retired->id));
        count++;
    }
    g_array_remove_range(capture->retired_ids, 0, count);
}

void capture_replay(struct capture *capture, uint32_t source, struct cursor record, bool is_lasting)
{
    const struct record_source *layout =
        source < capture->sources->len ? source_at(capture, source) : NULL;
    struct order_item item = {
        .bytes = record.next,
        .source = source,
        .size_bytes = (uint16_t)record.left_bytes,
        .is_lasting = is_lasting,
    };
    /* Nearly all records are samples, and the rest of those can wait for their turn. */
    if (!layout || !record_sample_time(&layout->attr, record, &item.time_ns)) {
        struct record parsed;
        if (!layout || !record_parse(&layout->attr, record, &parsed)) {
            capture->counts.malformed++;
            return;
        }
        item.time_ns = parsed.has_time ? parsed.time_ns : capture->last_pushed_ns;
        if (is_loss_summary(layout, &parsed))
            item.time_ns = capture->newest_ns;
        item.attachment = read_early(capture, &parsed);
    }
    if (item.time_ns > TIME_MAX_NS)
        item.time_ns = capture->last_pushed_ns;
    capture->last_pushed_ns = item.time_ns;
    capture->newest_ns = MAX(capture->newest_ns, item.time_ns);
    order_push(capture->order, &item);
}

void capture_push(struct capture *capture, uint32_t source, const void *record, size_t size_bytes)
{
    if (source == CAPTURE_SOURCE_BY_ID)
        source = id_map_get(capture->sources_by_id, record_identifier(record, size_bytes));
    uint32_t type = 0;
    memcpy(&type, record, MIN(sizeof(type), size_bytes));
    if (type == PERF_RECORD_SAMPLE && source < capture->sources->len)
        source_at(capture, source)->pushed++;
    capture_replay(capture, source, cursor_over(record, size_bytes), false);
}

void capture_end_round(struct capture *capture)
{
    order_release(capture->order, capture->round_ns);
    capture->round_ns = capture->newest_ns;
}

void capture_release_all(struct capture *capture)
{
    order_release(capture->order, UINT64_MAX);
}

bool capture_fill_batch(struct capture *capture)
{
    while (order_deliver_next(capture->order)) {
        const struct batch *batch = capture->batch;
        if (batch->stacks->needs_leaves_only ? batch->samples->len >= BRIEF_BATCH_SAMPLES
                                             : batch_is_full(batch))
            return true;
    }
    return false;
}

void capture_flush(struct capture *capture, uint64_t until_ns)
{
    jit_maps_set_time(capture->jit_maps, capture->newest_ns);
    order_flush(capture->order, until_ns);
    forget_ids(capture, until_ns);
    if (until_ns != UINT64_MAX) /* Time passes on a quiet host too. */
        capture_prune_if_due(capture, until_ns);
}

void capture_resync(struct capture *capture)
{
    tasks_resync(capture->tasks);
}

void capture_set_doubtful(struct capture *capture, bool is_doubtful)
{
    if (capture->is_doubtful && !is_doubtful)
        tasks_resync(capture->tasks);
    capture->is_doubtful = is_doubtful;
}

struct batch *capture_open_batch(const struct capture *capture)
{
    return capture->batch;
}

static int compare_sample_times(const void *left_pointer, const void *right_pointer)
{
    const struct sample *left = left_pointer, *right = right_pointer;
    return (left->time_ns > right->time_ns) - (left->time_ns < right->time_ns);
}

static void finish_samples(struct capture *capture, int64_t clock_offset_ns)
{
    struct batch *batch = capture->batch;
    if (capture->has_late_samples)
        g_array_sort(batch->samples, compare_sample_times);
    capture->has_late_samples = false;
    ARRAY_FOREACH (struct sample, sample, batch->samples) {
        /* A damaged file may have any time. Clamping keeps the order, which wrapping would not. */
        __int128 time_ns = (__int128)sample->time_ns + clock_offset_ns;
        sample->time_ns = (uint64_t)CLAMP(time_ns, 0, (__int128)TIME_MAX_NS - 1);
        batch->header.end_ns = sample->time_ns;
    }
    if (batch->samples->len > 0)
        batch->header.start_ns = ARRAY_AT(struct sample, batch->samples, 0)->time_ns;
}

/* perf asks one of its events for these, but they are no more that event's than another's. */
static bool is_sideband(uint32_t type)
{
    return type != PERF_RECORD_SAMPLE && type != PERF_RECORD_LOST &&
           type != PERF_RECORD_LOST_SAMPLES && type != PERF_RECORD_THROTTLE &&
           type != PERF_RECORD_UNTHROTTLE;
}

struct batch *capture_take_batch(struct capture *capture, int64_t clock_offset_ns)
{
    struct batch *batch = capture->batch;
    finish_samples(capture, clock_offset_ns);
    attribution_finish(capture->attribution, batch);
    ARRAY_FOREACH (struct record_source, source, capture->sources) {
        for (uint32_t type = 0; type < RECORD_TYPES; type++) {
            if (source->counts[type] > 0)
                batch_count_records(batch, record_type_name(type),
                                    capture->is_replay && is_sideband(type) ? EVENT_NONE
                                                                            : source->event,
                                    source->counts[type]);
            source->counts[type] = 0;
        }
    }

    batch->has_quality = batch->stacks->needs_leaves_only;
    stacks_trim(capture->stacks);
    if (stacks_table(capture->stacks) != batch->stacks)
        waits_move_stacks(capture->waits, batch->stacks, stacks_table(capture->stacks));
    capture->batch = batch_new(stacks_table(capture->stacks));
    /* Room for as many again, which saves growing by copies. */
    g_array_unref(capture->batch->samples);
    capture->batch->samples =
        g_array_sized_new(false, false, sizeof(struct sample), batch->samples->len);
    ARRAY_FOREACH (const struct batch_event, event, batch->events)
        capture_add_event(capture, event);
    return batch;
}

struct capture_counts capture_counts(const struct capture *capture)
{
    return capture->counts;
}
