#include "collector/query/gaps.h"

#include "common/base/clock.h"

#include <stdlib.h>

#define SILENT_INTERVALS 3
#define SILENT_MIN_NS (5 * NS_PER_SECOND)

enum {
    LOOK_BACK = 4, /* Spans that a batch tries to extend. Those it misses are joined later. */
};

/* Batches of one run, from one sequence number to another. */
struct span {
    uint64_t run, first, last;
    uint64_t start_ns, end_ns, interval_ns;
    bool is_final, follows_kill;
};

struct sequences {
    GHashTable *hosts; /* A name to its array of struct span. */
};

struct review {
    const struct host_info *host;
    const struct selection *selection;
    GArray *gaps;
};

struct sequences *sequences_new(void)
{
    struct sequences *sequences = g_new(struct sequences, 1);
    sequences->hosts =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_array_unref);
    return sequences;
}

void sequences_free(struct sequences *sequences)
{
    if (!sequences)
        return;
    g_hash_table_unref(sequences->hosts);
    g_free(sequences);
}

static void extend(struct span *span, const struct span *later)
{
    span->last = later->last;
    span->end_ns = later->end_ns;
    span->is_final = later->is_final;
}

void sequences_add(struct sequences *sequences, const struct batch *batch)
{
    const struct batch_header *header = &batch->header;
    if (header->origin != BATCH_FROM_AGENT || !header->interval_ns)
        return;
    GArray *spans = g_hash_table_lookup(sequences->hosts, header->host);
    if (!spans) {
        spans = ARRAY_NEW(struct span);
        g_hash_table_insert(sequences->hosts, g_strdup(header->host), spans);
    }
    const struct span own = {
        header->run,      header->sequence,    header->sequence + batch->merged_batches,
        header->start_ns, header->end_ns,      header->interval_ns,
        header->is_final, header->follows_kill
    };
    for (unsigned back = 1; back <= MIN(spans->len, LOOK_BACK); back++) {
        struct span *span = ARRAY_AT(struct span, spans, spans->len - back);
        if (span->run == own.run && own.first > 0 && span->last == own.first - 1) {
            extend(span, &own);
            return;
        }
    }
    g_array_append_val(spans, own);
}

static int compare_numbers(uint64_t left, uint64_t right)
{
    return (left > right) - (left < right);
}

static int by_sequence(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    return a->run != b->run ? compare_numbers(a->run, b->run) : compare_numbers(a->first, b->first);
}

static int by_start(const void *left, const void *right)
{
    return compare_numbers(((const struct span *)left)->start_ns,
                           ((const struct span *)right)->start_ns);
}

static int by_time(const void *left, const void *right)
{
    return compare_numbers(((const struct gap *)left)->since_ns,
                           ((const struct gap *)right)->since_ns);
}

static void add_gap(const struct review *review, enum gap_kind kind, uint64_t since_ns,
                    uint64_t until_ns, uint64_t batches)
{
    since_ns = MAX(since_ns, review->selection->since_ns);
    until_ns = MAX(since_ns, MIN(until_ns, review->selection->until_ns));
    const struct gap gap = { review->host->name, kind, since_ns, until_ns, batches };
    g_array_append_val(review->gaps, gap);
}

/* Whether it is the opening of a run that did make its first batch. */
static bool is_needless(const struct span *span, const GArray *spans)
{
    if (span->first > 0 || span->start_ns != span->end_ns)
        return false;
    /* The spans are in order, and the two runs' numbers differ in their last bit. */
    const struct span wanted = { .run = span->run ^ 1 };
    return bsearch(&wanted, spans->data, spans->len, sizeof(wanted), by_sequence) != NULL;
}

/* Goes by the numbers, which a step of the host's clock does not disturb. Returns whole runs. */
static GArray *find_holes(const struct review *review, GArray *spans)
{
    GArray *runs = ARRAY_NEW(struct span);
    struct span *run = NULL;
    g_array_sort(spans, by_sequence);
    ARRAY_FOREACH (const struct span, span, spans) {
        if (is_needless(span, spans))
            continue;
        if (!run || run->run != span->run) {
            g_array_append_vals(runs, span, 1);
            run = ARRAY_AT(struct span, runs, runs->len - 1);
        } else if (span->last > run->last) {
            if (span->first > run->last + 1)
                add_gap(review, GAP_MISSING, run->end_ns, span->start_ns,
                        span->first - run->last - 1);
            extend(run, span);
        }
    }
    g_array_sort(runs, by_start);
    return runs;
}

/* Batches join up, but for a correction of the host's clock. */
static uint64_t slack_ns(const struct span *run)
{
    return MIN(run->interval_ns / 2, NS_PER_SECOND);
}

/* The batch before its first would end inside the range, and so would have been seen. */
static void check_start(const struct review *review, const struct span *run)
{
    uint64_t since_ns = review->selection->since_ns, length_ns;
    if (run->first == 0 || run->start_ns <= since_ns + slack_ns(run))
        return;
    bool is_whole = !__builtin_mul_overflow(run->first, run->interval_ns, &length_ns) &&
                    length_ns <= run->start_ns - since_ns;
    add_gap(review, GAP_MISSING, is_whole ? run->start_ns - length_ns : since_ns, run->start_ns,
            is_whole ? run->first : 0);
}

/* For a killed run with no batch in the range. `before` is the run that ends last; or NULL. */
static void check_restart(const struct review *review, const struct span *run,
                          const struct span *before)
{
    const uint64_t since_ns =
        before ? before->end_ns : MAX(review->selection->since_ns, review->host->first_ns);
    if (run->follows_kill && run->first == 0 && run->start_ns > since_ns &&
        (!before || before->is_final))
        add_gap(review, GAP_UNFINISHED, since_ns, run->start_ns, 0);
}

/* `next` is the run that follows it in the range, or NULL. */
static void check_end(const struct review *review, const struct span *run, const struct span *next)
{
    const struct host_info *host = review->host;
    uint64_t until_ns = review->selection->until_ns, now_ns = review->selection->now_ns;
    if (run->is_final || (!next && run->end_ns + slack_ns(run) >= until_ns))
        return;
    uint64_t patience_ns = MAX(SILENT_INTERVALS * MIN(run->interval_ns, NS_PER_DAY), SILENT_MIN_NS);
    if (next)
        add_gap(review, GAP_UNFINISHED, run->end_ns, next->start_ns, 0);
    else if (host->last_ns > until_ns)
        add_gap(review, GAP_MISSING, run->end_ns, until_ns, 0);
    else if (host->is_running && now_ns > host->last_seen_ns + patience_ns)
        add_gap(review, GAP_SILENT, run->end_ns, now_ns, 0);
}

static bool overlap(const struct span *earlier, const struct span *later)
{
    return MIN(earlier->end_ns, later->end_ns) >
           later->start_ns + MAX(earlier->interval_ns, later->interval_ns);
}

bool sequences_review(struct sequences *sequences, const struct host_info *host,
                      const struct selection *selection, bool is_collector, GArray *gaps)
{
    GArray *spans = g_hash_table_lookup(sequences->hosts, host->name);
    if (!spans)
        return false;
    g_autoptr(GArray) found = ARRAY_NEW(struct gap);
    const struct review review = { host, selection, found };
    g_autoptr(GArray) runs = find_holes(&review, spans);

    bool is_shared = false;
    const struct span *furthest = NULL; /* The run so far that ends last. */
    ARRAY_FOREACH (const struct span, run, runs) {
        if (is_collector)
            check_start(&review, run);
        if (is_collector)
            check_restart(&review, run, furthest);
        if (furthest && overlap(furthest, run))
            is_shared = true;
        else if (furthest && is_collector && run->start_ns + slack_ns(run) >= furthest->end_ns)
            check_end(&review, furthest, run);
        if (!furthest || run->end_ns >= furthest->end_ns)
            furthest = run;
    }
    if (furthest && is_collector)
        check_end(&review, furthest, NULL);
    g_array_sort(found, by_time);
    g_array_append_vals(gaps, found->data, found->len);
    return is_shared;
}
