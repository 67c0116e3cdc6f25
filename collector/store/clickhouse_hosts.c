#include "collector/store/clickhouse_hosts.h"

#include "common/base/clock.h"
#include "common/profile/batch_codec.h"

/* Of each, the table keeps the row with the largest figure. */
enum host_fact {
    FACT_FIRST, /* Inverted. */
    FACT_LAST,
    FACT_RECEIVED,
    FACT_SEEN,   /* The same, but an agent's outranks an import's. */
    FACT_LATEST, /* Has the stats of the batch that describes the host. */
    FACT_COUNT,
};

void clickhouse_hosts_put(GByteArray *rows, const struct batch_header *header, uint64_t received_ns,
                          GBytes *stats)
{
    const uint64_t rank = header->origin == BATCH_FROM_AGENT ? TIME_MAX_NS + 1 : 0;
    /* A sweep's batch describes its host only until any other comes. */
    const uint64_t seen_ns = header->sweep ? 0 : received_ns;
    const uint64_t figures[FACT_COUNT] = {
        [FACT_FIRST] = ~header->start_ns,
        [FACT_LAST] = header->sweep ? 0 : header->end_ns,
        [FACT_RECEIVED] = received_ns,
        [FACT_SEEN] = rank | (header_is_opening(header) ? 0 : seen_ns),
        /* A batch dated in the future must not outrank those sent after the clock is put right. */
        [FACT_LATEST] = rank | MIN(header->end_ns, seen_ns),
    };
    for (enum host_fact fact = 0; fact < FACT_COUNT; fact++) {
        clickhouse_put_text(rows, header->host);
        clickhouse_put_number(rows, fact, 1);
        clickhouse_put_number(rows, figures[fact], 8);
        if (fact == FACT_LATEST)
            clickhouse_put_bytes(rows, stats);
        else
            clickhouse_put_length(rows, 0);
    }
}

struct reading {
    struct catalogue *draft;
    struct stack_table *no_stacks;
    uint64_t kept_since_ns;
};

static bool read_host(const struct clickhouse_cell *row, void *context, GError **error)
{
    const struct reading *reading = context;
    struct cursor stats = row[FACT_LATEST].bytes;
    if (row[FACT_RECEIVED].number < reading->kept_since_ns || stats.left_bytes == 0)
        return true;
    AUTO(batch) latest = batch_new(reading->no_stacks);
    if (!batch_unpack_parts(latest, BATCH_PART_STATS, &stats, error)) {
        g_prefix_error(error, "cannot read the store's hosts: ");
        return false;
    }
    struct catalogue *draft = reading->draft;
    struct catalogue_host *host = catalogue_add(draft, latest, row[FACT_SEEN].number & TIME_MAX_NS);
    host->info.first_ns = ~row[FACT_FIRST].number;
    if (!host->info.last_seen_ns && header_is_opening(&latest->header))
        host->info.last_seen_ns = host->info.first_ns; /* It has only ever been killed. */
    host->info.last_ns = row[FACT_LAST].number;
    draft->newest_batch = MAX(draft->newest_batch, (int64_t)row[FACT_RECEIVED].number);
    return true;
}

struct catalogue *clickhouse_hosts_read(struct clickhouse *client, uint64_t kept_since_ns,
                                        GError **error)
{
    struct reading reading = { catalogue_draft(NULL), stack_table_new(), kept_since_ns };
    const struct clickhouse_query query = { "list_hosts", .columns = "8888s", .read_row = read_host,
                                            .context = &reading };
    if (!clickhouse_run(client, &query, error))
        catalogue_discard(g_steal_pointer(&reading.draft));
    stack_table_unref(reading.no_stacks);
    return reading.draft;
}
