/* Applies records, in time order, to the open batch and to what is known of the host's tasks. */
#include "common/base/clock.h"
#include "common/base/id_map.h"
#include "common/capture/capture_state.h"

#define PRUNE_EVERY_NS NS_PER_SECOND

enum {
    MISC_DROPPED_BY_FILTER = 1 << 15, /* Of LOST_SAMPLES: `perf record --filter` chose to. */
    TASK_PRUNES_PER_FILE_PRUNE = 10,
};

static const char *trace_of(struct capture *capture, const struct record_source *source,
                            const struct record *record)
{
    const struct record_sample *sample = &record->sample;
    if (!source->trace_format || !sample->raw)
        return NULL;
    const char *text = trace_format_print(source->trace_format, sample->raw, sample->raw_bytes,
                                          record->time_ns, stacks_kallsyms(capture->stacks));
    capture->batch->trace_bytes += strlen(text);
    return batch_intern(capture->batch, text);
}

/* A sample that carries counters stands for one of each event whose counter has moved. */
static void add_counter_samples(struct capture *capture, const struct record_source *source,
                                const struct record *record, struct sample sample)
{
    struct cursor rest = record->sample.counters;
    for (struct record_counter counter; record_next_counter(&source->attr, &rest, &counter);) {
        uint32_t member = id_map_get(capture->sources_by_id, counter.id);
        if (member == ID_NONE || source_at(capture, member)->event == EVENT_NONE)
            continue;
        const struct reading now = { counter.value, record->sample.enabled_ns,
                                     record->sample.running_ns };
        /* Each thread that inherits a counter counts for itself. */
        struct reading change = counters_advance(capture->counters, counter.id,
                                                 source->attr.inherit ? record->tid : 0, &now);
        sample.event = source_at(capture, member)->event;
        sample.period = change.value;
        if (sample.period > 0)
            g_array_append_val(capture->batch->samples, sample);
        struct batch_event *row =
            ARRAY_AT(struct batch_event, capture->batch->events, sample.event);
        count_add(&row->enabled_ns, change.enabled_ns);
        count_add(&row->running_ns, change.running_ns);
    }
}

/* Where a live sample's thread was in its own code; or 0. */
static uint64_t user_address(const struct record *record)
{
    struct cursor chain =
        cursor_over(record->sample.chain, record->sample.chain_length * sizeof(uint64_t));
    while (chain.left_bytes > 0) {
        if (cursor_u64(&chain) == PERF_CONTEXT_USER)
            return cursor_u64(&chain);
    }
    return record_mode(record) == PERF_RECORD_MISC_USER ? record->sample.ip : 0;
}

/* May find that the thread has another name, and so give it another row. */
static uint32_t stack_of(struct capture *capture, const struct record_source *source,
                         struct thread *thread, struct record *record, uint32_t *row)
{
    const struct perf_event_attr *attr = &source->attr;
    const struct maps *maps = tasks_maps(capture->tasks, thread);
    enum stack_root root = STACK_ROOT_UNKNOWN;
    if (source->is_unwound)
        root = unwinder_finish_walk(capture->unwinder, record, maps);
    else if (capture->is_x86_64 && (attr->sample_type & PERF_SAMPLE_REGS_USER) &&
             (attr->sample_type & PERF_SAMPLE_STACK_USER))
        root = unwinder_walk_copy(capture->unwinder, attr, record, maps);
    if (capture->is_doubtful &&
        tasks_recheck(capture->tasks, thread, user_address(record), record->time_ns)) {
        maps = tasks_maps(capture->tasks, thread);
        const uint32_t new_row =
            attribution_row(capture->attribution, capture->batch, thread, record);
        *row = new_row == ID_NONE ? *row : new_row;
    }
    return stacks_add(capture->stacks, record, maps, root,
                      attr->sample_max_stack ? attr->sample_max_stack : PERF_MAX_STACK_DEPTH,
                      &ARRAY_AT(struct batch_thread, capture->batch->threads, *row)->quality);
}

static void note_if_late(struct capture *capture, const struct sample *next)
{
    GArray *samples = capture->batch->samples;
    if (samples->len > 0 &&
        next->time_ns < ARRAY_AT(struct sample, samples, samples->len - 1)->time_ns)
        capture->has_late_samples = true;
}

static uint64_t period_of(const struct record_source *source, const struct record *record)
{
    for (unsigned i = source->periods ? source->periods->len : 0; i-- > 0;) {
        const struct period_change *change = ARRAY_AT(struct period_change, source->periods, i);
        if (record->time_ns >= change->from_ns)
            return change->period ? change->period : record->sample.period;
    }
    return record->sample.period;
}

static void note_outside(struct capture *capture, struct record_source *source,
                         struct record *record)
{
    capture->counts.outside_scope++;
    if (source->is_unwound)
        unwinder_skip_walk(capture->unwinder, record,
                           attribution_trusts(capture->attribution, record->sample.cgroup));
    if (!source->outside || record->cpu >= source->outside->len)
        return;
    struct sample_sum *sum = ARRAY_AT(struct sample_sum, source->outside, record->cpu);
    sum->samples++;
    sum->period += period_of(source, record);
}

static void add_sample(struct capture *capture, struct record_source *source, struct record *record)
{
    struct batch *batch = capture->batch;
    struct thread *thread = tasks_thread(capture->tasks, record);
    uint32_t row = attribution_row(capture->attribution, batch, thread, record);
    if (row == ID_NONE) {
        note_outside(capture, source, record);
        return;
    }
    /* First, as it may set the period. */
    uint32_t stack = stack_of(capture, source, thread, record, &row);
    struct sample sample = {
        .time_ns = record->time_ns,
        .period = period_of(source, record),
        .weight = record->sample.weight,
        .ip = capture->is_replay ? record->sample.ip : 0,
        /* A live kernel's addresses, which have the top bit set, stay on the host. */
        .data_address = capture->proc_dir && record->sample.data_address > INT64_MAX
                            ? 0
                            : record->sample.data_address,
        .trace = trace_of(capture, source, record),
        .count = 1,
        .event = source->event,
        .thread = row,
        .stack = stack,
        .cpu = record->cpu,
    };
    if (source->is_off_cpu) {
        if (!thread->has_exited) /* Its last switch is no wait. */
            waits_begin(capture->waits, record, &sample);
        return;
    }
    note_if_late(capture, &sample);
    if (record->sample.counters.left_bytes > 0 && (source->attr.read_format & PERF_FORMAT_ID))
        add_counter_samples(capture, source, record, sample);
    else
        g_array_append_val(batch->samples, sample);
    source->counts[PERF_RECORD_SAMPLE]++;
}

static void append_wait(struct capture *capture, const struct sample *sample)
{
    note_if_late(capture, sample);
    g_array_append_vals(capture->batch->samples, sample, 1);
    batch_count_records(capture->batch, record_type_name(PERF_RECORD_SAMPLE), sample->event, 1);
}

static void add_wait(void *context, const struct record *beginning, struct sample sample)
{
    struct capture *capture = context;
    struct record record = *beginning;
    record.time_ns = sample.time_ns;
    sample.thread = attribution_row(capture->attribution, capture->batch,
                                    tasks_thread(capture->tasks, &record), &record);
    if (sample.thread != ID_NONE)
        append_wait(capture, &sample);
}

static struct loss loss_of(struct capture *capture, const struct record *record, bool is_summary)
{
    if (record->type == PERF_RECORD_LOST) {
        count_add(&capture->unrepeated_losses, record->lost);
        return (struct loss){ .records = record->lost };
    }
    if (record->misc & MISC_DROPPED_BY_FILTER)
        return (struct loss){ 0 };
    uint64_t twice = is_summary ? MIN(record->lost, capture->unrepeated_losses) : 0;
    capture->unrepeated_losses -= twice;
    return (struct loss){ .samples = record->lost, .twice = twice };
}

/* LOST, LOST_SAMPLES and THROTTLE. */
static void add_trouble(struct capture *capture, uint32_t event, const struct record *record,
                        bool is_summary)
{
    struct batch *batch = capture->batch;
    if (event == EVENT_NONE) {
        if (record->type == PERF_RECORD_LOST)
            count_add(&batch->stats.lost_sideband, record->lost);
        return;
    }
    struct batch_event *row = ARRAY_AT(struct batch_event, batch->events, event);
    if (record->type == PERF_RECORD_THROTTLE) {
        row->throttles++;
        batch->stats.throttles++;
        return;
    }
    const struct loss loss = loss_of(capture, record, is_summary);
    loss_add(&row->lost, &loss);
    loss_add(&batch->stats.lost, &loss);
}

static void apply_exec_facts(struct capture *capture, const struct record *record,
                             struct exec_facts *facts)
{
    struct thread *thread = tasks_thread(capture->tasks, record);
    if (facts->namespaces.pid && facts->namespaces.cgroup)
        thread->namespaces = facts->namespaces;
    thread_set_cgroup(thread, facts->cgroup);
    if (facts->cgroup)
        attribution_note(capture->attribution, thread, facts->cgroup);
    g_free(facts->cgroup);
    g_free(facts);
}

void capture_prune_if_due(struct capture *capture, uint64_t now_ns)
{
    if (now_ns < capture->pruned_ns || now_ns - capture->pruned_ns < PRUNE_EVERY_NS)
        return;
    capture->pruned_ns = now_ns;
    tasks_prune(capture->tasks, now_ns);
    jit_maps_prune(capture->jit_maps, now_ns);
    cgroups_prune(capture->cgroups);
    if (++capture->prunes % TASK_PRUNES_PER_FILE_PRUNE == 0)
        binaries_prune(capture->binaries);
}

static bool parse_item(const struct capture *capture, const struct record_source *source,
                       const struct order_item *item, struct record *record)
{
    struct cursor bytes = cursor_over(item->bytes, item->size_bytes);
    bytes.is_swapped = capture->is_swapped;
    const uint32_t own_period =
        g_hash_table_size(capture->periods_by_id) > 0
            ? id_map_get(capture->periods_by_id, record_identifier(item->bytes, item->size_bytes))
            : ID_NONE;
    if (own_period == ID_NONE)
        return record_parse(&source->attr, bytes, record);
    struct perf_event_attr attr = source->attr;
    attr.sample_period = own_period;
    attr.sample_type &= ~(uint64_t)PERF_SAMPLE_PERIOD;
    return record_parse(&attr, bytes, record);
}

void capture_deliver(void *context, const struct order_item *item)
{
    struct capture *capture = context;
    struct record_source *source = source_at(capture, item->source);
    struct record record;
    if (!parse_item(capture, source, item, &record) ||
        (record.type == PERF_RECORD_SAMPLE && source->event == EVENT_NONE)) {
        capture->counts.malformed++;
        return;
    }
    bool is_summary = is_loss_summary(source, &record);
    record.time_ns = item->time_ns;
    capture_prune_if_due(capture, record.time_ns);

    switch (record.type) {
    case PERF_RECORD_SAMPLE:
        if (record.pid == 0 && capture->skip_idle)
            capture->counts.idle++;
        else
            add_sample(capture, source, &record);
        return;
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        if (item->attachment) {
            maps_insert(&tasks_thread(capture->tasks, &record)->process->maps, &record.mmap,
                        item->attachment);
            unwinder_note_mapping(capture->unwinder, record.pid, &record.mmap, item->attachment);
            binary_unref(item->attachment);
        } else if (record_mode(&record) == PERF_RECORD_MISC_KERNEL) {
            stacks_map_kernel(capture->stacks, &record);
        }
        break;
    case PERF_RECORD_KSYMBOL:
        stacks_map_kernel(capture->stacks, &record);
        break;
    case PERF_RECORD_LOST:
    case PERF_RECORD_LOST_SAMPLES:
    case PERF_RECORD_THROTTLE:
        add_trouble(capture, source->event, &record, is_summary);
        break;
    default:
        waits_follow(capture->waits, &record, add_wait, capture);
        tasks_apply(capture->tasks, &record);
        jit_maps_apply(capture->jit_maps, &record);
        if (item->attachment)
            apply_exec_facts(capture, &record, item->attachment);
    }
    source->counts[record.type < RECORD_TYPES ? record.type : 0]++;
}

void capture_count_waits(struct capture *capture, uint64_t now_ns, bool they_end)
{
    waits_count_all(capture->waits, now_ns, they_end, add_wait, capture);
}

void capture_add_unseen_wait(struct capture *capture, uint32_t event, uint32_t row,
                             uint64_t length_ns, uint64_t now_ns)
{
    const struct batch_thread *thread = batch_thread_at(capture->batch, row);
    const struct sample sample = { .time_ns = now_ns,
                                   .period = length_ns,
                                   .count = 1,
                                   .event = event,
                                   .thread = row,
                                   .stack =
                                       waits_likely_stack(capture->waits, thread->pid, thread->tid),
                                   .cpu = CPU_UNKNOWN };
    append_wait(capture, &sample);
}
