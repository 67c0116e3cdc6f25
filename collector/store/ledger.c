#include "collector/store/ledger.h"

#include "common/base/clock.h"

#include <inttypes.h>
#include <string.h>

/* Both are well under what the flags' default thresholds allow. */
#define CALM_COST 0.04
#define CALM_SHARE_OF_BUDGET 0.8
#define MAX_JOIN_ERROR_NS ((int64_t)NS_PER_SECOND / 2)

const enum table_id ledger_tables[] = {
    TABLE_LABELS,     TABLE_EVENTS,  TABLE_RECORD_COUNTS, TABLE_CPU_COSTS,       TABLE_SOCKETS,
    TABLE_CONTAINERS, TABLE_THREADS, TABLE_SYSCALLS,      TABLE_SYSCALL_BUCKETS, TABLE_NONE,
};

static const struct field own_fields[] = {
    FIELD(interval, has_skew, "has_skew"),
    FIELD(interval, joins, "joins"),
    FIELD(interval, skew_ns, "skew_ns"),
    FIELD(interval, pause_ns, "pause_ns"),
    FIELD(interval, merged_batches, "merged_batches"),
    FIELD(interval, rows[TABLE_LABELS], "labels"),
    FIELD(interval, rows[TABLE_EVENTS], "events"),
    FIELD(interval, rows[TABLE_RECORD_COUNTS], "record_counts"),
    FIELD(interval, rows[TABLE_CPU_COSTS], "cpu_costs"),
    FIELD(interval, rows[TABLE_SOCKETS], "sockets"),
    FIELD(interval, rows[TABLE_CONTAINERS], "containers"),
    FIELD(interval, rows[TABLE_THREADS], "threads"),
    FIELD(interval, rows[TABLE_SYSCALLS], "syscalls"),
    FIELD(interval, rows[TABLE_SYSCALL_BUCKETS], "syscall_buckets"),
    FIELD(interval, rows[TABLE_SAMPLES], "sample_rows"),
    { 0 },
};

const struct interval_part interval_parts[] = {
    { header_fields, offsetof(struct interval, header) },
    { stats_fields, offsetof(struct interval, stats) },
    { own_fields, 0 },
    { 0 },
};

const char *ledger_figures_name(enum table_id table)
{
    static const char *const names[TABLE_END] = {
        [TABLE_LABELS] = "+labels",
        [TABLE_EVENTS] = "+events",
        [TABLE_RECORD_COUNTS] = "+record_counts",
        [TABLE_CPU_COSTS] = "+cpu_costs",
        [TABLE_SOCKETS] = "+sockets",
        [TABLE_CONTAINERS] = "+containers",
        [TABLE_THREADS] = "+threads",
        [TABLE_SYSCALLS] = "+syscalls",
        [TABLE_SYSCALL_BUCKETS] = "+syscall_buckets",
    };
    return names[table];
}

struct interval interval_of(const struct batch *batch)
{
    return (struct interval){ .header = batch->header,
                              .stats = batch->stats,
                              .has_skew = batch->has_skew,
                              .skew_ns = (uint64_t)batch->skew_ns,
                              .rows[TABLE_SAMPLES] = batch->samples->len };
}

bool batch_is_calm(const struct batch *batch)
{
    const struct events_stats *stats = &batch->stats;
    if (stats->lost.samples || stats->lost.records || stats->throttles || stats->dropped_batches ||
        batch_paused_ns(batch))
        return false;
    ARRAY_FOREACH (const struct batch_event, event, batch->events) {
        if (event->thinning > 1)
            return false;
    }
    uint64_t cost_ns = 0;
    ARRAY_FOREACH (const struct cpu_cost, cost, batch->cpu_costs)
        cost_ns = MAX(cost_ns, cpu_cost_total_ns(cost));
    count_add(&cost_ns, stats->agent_cpu_ns);
    const double share = share_of(cost_ns, batch_elapsed_ns(batch));
    return share <= CALM_COST && (!batch->header.budget_ppm ||
                                  share <= CALM_SHARE_OF_BUDGET * batch->header.budget_ppm / 1e6);
}

static bool is_near(uint64_t a_ns, uint64_t b_ns, int64_t most_ns)
{
    return a_ns - b_ns + (uint64_t)most_ns <= 2 * (uint64_t)most_ns;
}

bool interval_follows(const struct interval *interval, const struct interval *before)
{
    const struct batch_header *header = &interval->header;
    struct batch_header expected = before->header;
    expected.sequence += 1 + before->merged_batches;
    expected.start_ns = header->start_ns;
    expected.end_ns = header->end_ns;
    expected.is_final = header->is_final;
    for (const struct field *field = header_fields; field->name; field++) {
        if (field->type == FIELD_STRING
                ? g_strcmp0(*field_string(field, header), *field_string(field, &expected)) != 0
                : field_number(field, header) != field_number(field, &expected))
            return false;
    }
    return !before->header.is_final && header->start_ns >= before->header.start_ns &&
           header->end_ns >= before->header.end_ns &&
           is_near(header->start_ns, before->header.end_ns,
                   MIN(MAX_JOIN_ERROR_NS, (int64_t)header->interval_ns / 2)) &&
           interval->has_skew == before->has_skew &&
           is_near(interval->skew_ns, before->skew_ns, MAX_JOIN_ERROR_NS);
}

void interval_extend(struct interval *interval, const struct interval *next)
{
    interval->pause_ns += next->pause_ns + (next->header.start_ns - interval->header.end_ns);
    interval->header.end_ns = next->header.end_ns;
    interval->header.is_final = next->header.is_final;
    interval->merged_batches += 1 + next->merged_batches;
    interval->rows[TABLE_SAMPLES] += next->rows[TABLE_SAMPLES];
    events_stats_add(&interval->stats, &next->stats);
    if (imaxabs((int64_t)next->skew_ns) < imaxabs((int64_t)interval->skew_ns))
        interval->skew_ns = next->skew_ns;
}

bool interval_shares_slots(const struct interval *a, const struct interval *b, uint64_t quantum_ns)
{
    return !quantum_ns || (a->header.start_ns / quantum_ns == b->header.start_ns / quantum_ns &&
                           a->header.end_ns / quantum_ns == b->header.end_ns / quantum_ns);
}
