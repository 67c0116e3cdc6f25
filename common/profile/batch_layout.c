#include "common/profile/batch_layout.h"

#include "schema/limits.h"

#define FIGURE(row, member, key, ...) FIELD(row, member, key, .role = ROLE_SUM, __VA_ARGS__)

const struct field header_fields[] = {
    FIELD(batch_header, host, "host"),
    FIELD(batch_header, run, "run"),
    FIELD(batch_header, sequence, "sequence"),
    FIELD(batch_header, start_ns, "start_ns"),
    FIELD(batch_header, end_ns, "end_ns"),
    FIELD(batch_header, interval_ns, "interval_ns"),
    FIELD(batch_header, budget_ppm, "budget_ppm"),
    FIELD(batch_header, origin, "origin"),
    FIELD(batch_header, is_final, "final"),
    FIELD(batch_header, follows_kill, "follows_kill"),
    FIELD(batch_header, sweep, "sweep"),
    FIELD(batch_header, version, "version"),
    FIELD(batch_header, kernel, "kernel"),
    { 0 },
};

const struct field stats_fields[] = {
    FIELD(events_stats, lost.samples, "lost_samples"),
    FIELD(events_stats, lost.records, "lost_records"),
    FIELD(events_stats, lost.twice, "lost_twice"),
    FIELD(events_stats, lost_sideband, "lost_sideband"),
    FIELD(events_stats, throttles, "throttles"),
    FIELD(events_stats, major_faults, "major_faults"),
    FIELD(events_stats, minor_faults, "minor_faults"),
    FIELD(events_stats, lost_activity, "lost_activity"),
    FIELD(events_stats, sideband_paused_ns, "sideband_paused_ns"),
    FIELD(events_stats, syscalls_paused_ns, "syscalls_paused_ns"),
    FIELD(events_stats, exits_paused_ns, "exits_paused_ns"),
    FIELD(events_stats, scope_paused_ns, "scope_paused_ns"),
    FIELD(events_stats, filter_paused_ns, "filter_paused_ns"),
    FIELD(events_stats, dropped_batches, "dropped_batches"),
    FIELD(events_stats, agent_cpu_ns, "agent_cpu_ns"),
    FIELD(events_stats, agent_memory_bytes, "agent_memory_bytes"),
    { 0 },
};

static const struct field label_fields[] = {
    FIELD(label, key, "key"),
    FIELD(label, value, "value"),
    { 0 },
};

static const struct field event_fields[] = {
    FIELD(batch_event, name, "name"),
    FIELD(batch_event, unit, "unit"),
    FIELD(batch_event, frequency_hz, "frequency_hz"),
    FIELD(batch_event, fixed_period, "fixed_period"),
    FIELD(batch_event, thinning, "thinning", .role = ROLE_MAX),
    FIGURE(batch_event, paused_ns, "paused_ns"),
    FIELD(batch_event, group, "group"),
    FIGURE(batch_event, enabled_ns, "enabled_ns"),
    FIGURE(batch_event, running_ns, "running_ns"),
    FIELD(batch_event, is_default, "default"),
    FIGURE(batch_event, lost.samples, "lost_samples"),
    FIGURE(batch_event, lost.records, "lost_records"),
    FIGURE(batch_event, lost.twice, "lost_twice"),
    FIGURE(batch_event, throttles, "throttles"),
    FIGURE(batch_event, samples, "samples", .is_stored_only = true),
    { 0 },
};

static const struct field record_count_fields[] = {
    FIELD(record_count, type, "type"),
    FIELD(record_count, event, "event", .absent = EVENT_NONE, .refers_to = TABLE_EVENTS),
    FIGURE(record_count, count, "count"),
    { 0 },
};

static const struct field cpu_cost_fields[] = {
    FIELD(cpu_cost, cpu, "cpu", .is_delta = true),
    FIGURE(cpu_cost, sampling.count, "sampling_count"),
    FIGURE(cpu_cost, sampling.time_ns, "sampling_ns"),
    FIGURE(cpu_cost, multiplexing.count, "multiplexing_count"),
    FIGURE(cpu_cost, multiplexing.time_ns, "multiplexing_ns"),
    FIGURE(cpu_cost, sideband.count, "sideband_count"),
    FIGURE(cpu_cost, sideband.time_ns, "sideband_ns"),
    FIGURE(cpu_cost, probes.count, "probe_count"),
    FIGURE(cpu_cost, probes.time_ns, "probe_ns"),
    { 0 },
};

static const struct field module_fields[] = {
    FIELD(module, path, "path"),
    FIELD(module, build_id, "build_id"),
    { 0 },
};

static const struct field frame_fields[] = {
    FIELD(frame, module, "module", .is_delta = true, .refers_to = TABLE_MODULES),
    FIELD(frame, address, "address", .is_delta = true),
    FIELD(frame, symbol_address, "symbol_address", .is_delta = true),
    FIELD(frame, name, "name"),
    FIELD(frame, file, "file"),
    FIELD(frame, line, "line"),
    FIELD(frame, flags, "flags"),
    { 0 },
};

/* While a batch is packed or unpacked, `parent` holds the distance back to the parent. */
static const struct field node_fields[] = {
    FIELD(stack_node, parent, "parent_distance", .absent = 1),
    FIELD(stack_node, frame, "frame", .refers_to = TABLE_FRAMES),
    { 0 },
};

static const struct field socket_fields[] = {
    FIELD(cpu_socket, cpu, "cpu", .is_delta = true),
    FIELD(cpu_socket, socket, "socket"),
    { 0 },
};

static const struct field container_fields[] = {
    FIELD(batch_container, cid, "cid"),
    FIELD(batch_container, cgroup, "cgroup"),
    FIELD(batch_container, name, "name"),
    FIELD(batch_container, image, "image"),
    FIELD(batch_container, pod, "pod"),
    FIELD(batch_container, namespace, "namespace"),
    FIELD(batch_container, unit, "unit"),
    FIGURE(batch_container, cpu_ns, "cpu_ns"),
    FIGURE(batch_container, throttled_ns, "throttled_ns"),
    FIGURE(batch_container, throttled_periods, "throttled_periods"),
    { 0 },
};

static const struct field thread_fields[] = {
    FIELD(batch_thread, pid, "pid", .is_delta = true),
    FIELD(batch_thread, tid, "tid", .is_delta = true),
    FIELD(batch_thread, comm, "comm"),
    FIELD(batch_thread, container, "container", .refers_to = TABLE_CONTAINERS),
    FIELD(batch_thread, cidns, "cidns", .is_delta = true),
    FIELD(batch_thread, labels, "labels"),
    FIGURE(batch_thread, major_faults, "major_faults"),
    FIGURE(batch_thread, minor_faults, "minor_faults"),
    FIGURE(batch_thread, run_ns, "run_ns"),
    FIGURE(batch_thread, quality.samples, "samples", .is_stored_only = true),
    FIGURE(batch_thread, quality.complete, "complete", .is_stored_only = true),
    FIGURE(batch_thread, quality.truncated, "truncated", .is_stored_only = true),
    FIGURE(batch_thread, quality.frames, "frames", .is_stored_only = true),
    FIGURE(batch_thread, quality.named_frames, "named_frames", .is_stored_only = true),
    { 0 },
};

static const struct field syscall_fields[] = {
    FIELD(batch_syscall, thread, "thread", .refers_to = TABLE_THREADS),
    FIELD(batch_syscall, name, "name"),
    FIGURE(batch_syscall, calls, "calls"),
    FIGURE(batch_syscall, errors, "errors"),
    FIGURE(batch_syscall, total_ns, "total_ns"),
    FIELD(batch_syscall, min_ns, "min_ns", .role = ROLE_MIN),
    FIELD(batch_syscall, max_ns, "max_ns", .role = ROLE_MAX),
    FIGURE(batch_syscall, squares_high, "squares_high"),
    FIELD(batch_syscall, squares_low, "squares_low", .role = ROLE_SUM_LOW),
    { 0 },
};

static const struct field syscall_bucket_fields[] = {
    FIELD(syscall_bucket, syscall, "syscall", .is_delta = true, .refers_to = TABLE_SYSCALLS),
    FIELD(syscall_bucket, bucket, "bucket", .is_delta = true),
    FIGURE(syscall_bucket, calls, "calls"),
    { 0 },
};

/* While a batch is packed or unpacked, `time_ns` holds the time units since the sample before. */
static const struct field sample_fields[] = {
    FIELD(sample, time_ns, "time_step"),
    FIELD(sample, event, "event", .refers_to = TABLE_EVENTS),
    FIELD(sample, thread, "thread", .refers_to = TABLE_THREADS),
    FIELD(sample, cpu, "cpu", .absent = CPU_UNKNOWN),
    FIELD(sample, stack, "stack", .refers_to = TABLE_NODES),
    FIELD(sample, period, "period", .is_delta = true),
    FIELD(sample, weight, "weight"),
    FIELD(sample, ip, "ip", .is_delta = true),
    FIELD(sample, data_address, "data_address", .is_delta = true),
    FIELD(sample, trace, "trace"),
    FIELD(sample, count, "count", .absent = 1),
    { 0 },
};

#define TABLE(name, part, row, max_rows, fields)                                                   \
    {                                                                                              \
        name, BATCH_PART_##part, sizeof(struct row), 0, max_rows, fields                           \
    }

const struct table_layout table_layouts[TABLE_END] = {
    [TABLE_LABELS] = TABLE("labels", STATS, label, LIMIT_LABELS, label_fields),
    [TABLE_EVENTS] = TABLE("events", STATS, batch_event, LIMIT_EVENTS, event_fields),
    [TABLE_RECORD_COUNTS] =
        TABLE("record_counts", STATS, record_count, LIMIT_RECORD_COUNTS, record_count_fields),
    [TABLE_CPU_COSTS] = TABLE("cpu_costs", STATS, cpu_cost, LIMIT_CPUS, cpu_cost_fields),
    [TABLE_MODULES] = TABLE("modules", STACKS, module, LIMIT_MODULES, module_fields),
    [TABLE_FRAMES] = TABLE("frames", STACKS, frame, LIMIT_FRAMES, frame_fields),
    [TABLE_NODES] = { "nodes", BATCH_PART_STACKS, sizeof(struct stack_node), STACK_ROOTS,
                      LIMIT_STACK_NODES, node_fields },
    [TABLE_SOCKETS] = TABLE("sockets", SAMPLES, cpu_socket, LIMIT_CPUS, socket_fields),
    [TABLE_CONTAINERS] =
        TABLE("containers", SAMPLES, batch_container, LIMIT_CONTAINERS, container_fields),
    [TABLE_THREADS] = TABLE("threads", SAMPLES, batch_thread, LIMIT_THREADS, thread_fields),
    [TABLE_SYSCALLS] = TABLE("syscalls", SAMPLES, batch_syscall, LIMIT_SYSCALLS, syscall_fields),
    [TABLE_SYSCALL_BUCKETS] = TABLE("syscall_buckets", SAMPLES, syscall_bucket,
                                    LIMIT_SYSCALL_BUCKETS, syscall_bucket_fields),
    [TABLE_SAMPLES] = TABLE("samples", SAMPLES, sample, LIMIT_SAMPLES, sample_fields),
};

GArray *batch_table(const struct batch *batch, enum table_id table)
{
    GArray *const tables[TABLE_END] = {
        [TABLE_LABELS] = batch->labels,
        [TABLE_EVENTS] = batch->events,
        [TABLE_RECORD_COUNTS] = batch->record_counts,
        [TABLE_CPU_COSTS] = batch->cpu_costs,
        [TABLE_MODULES] = batch->stacks->modules,
        [TABLE_FRAMES] = batch->stacks->frames,
        [TABLE_NODES] = batch->stacks->nodes,
        [TABLE_SOCKETS] = batch->sockets,
        [TABLE_CONTAINERS] = batch->containers,
        [TABLE_THREADS] = batch->threads,
        [TABLE_SYSCALLS] = batch->syscalls,
        [TABLE_SYSCALL_BUCKETS] = batch->syscall_buckets,
        [TABLE_SAMPLES] = batch->samples,
    };
    return tables[table];
}
