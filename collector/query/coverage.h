/* Reading a selection's batches, while noting how far an answer from them can be trusted. */
#pragma once

#include "collector/query/gaps.h"
#include "collector/query/paused.h"

/* A batch that overlaps the range counts whole, since losses have no time of their own. */
struct coverage {
    GPtrArray *hosts;          /* Those matched, as the source's struct host_info, by name. */
    GHashTable *reporting;     /* The names of those with a batch in the range. */
    GHashTable *events;        /* The names of every event in those batches, selected or not. */
    uint64_t samples;          /* Of the selected events, as are the losses. */
    uint64_t start_ns, end_ns; /* What those batches span; both 0 if there are none. */
    struct loss lost;
    uint64_t lost_sideband, throttles;
    GHashTable *overheads; /* A reporting host's name to its struct overhead. */
    uint64_t thinning;     /* The most that a selected event was thinned by; 0 or 1 if none was. */
    GTree *paused;         /* struct paused. Of events, only the selected ones. */
    GArray *gaps;          /* struct gap, of the reporting hosts, by host and time. */
    GPtrArray *shared_names; /* Those under which two agents ran at once. */
    /* Set by whoever reads the samples. */
    bool has_quality;
    struct stack_quality quality;
};

/* As in struct scan, but only for selected batches. */
struct batch_visitor {
    unsigned needs;
    bool (*visit)(const struct batch *batch, void *context, GError **error);
    void *context;
    uint64_t time_quantum_ns;
    bool (*visit_sums)(const struct batch *sums, uint32_t *groups, void *context, GError **error);
    void (*visit_stack)(uint32_t group, uint32_t stack, uint64_t samples, uint64_t period,
                        void *context);
    bool (*find_stand_in)(uint32_t *stack, void *context, GError **error);
};

/*
 * Asking for hosts that the source does not have is ERROR_NOT_FOUND. The result borrows from the
 * source, and its hosts last only until the next scan.
 */
struct coverage *coverage_scan(struct source *source, const struct selection *selection,
                               const struct batch_visitor *visitor, GError **error);
/* Accepts NULL. */
void coverage_free(struct coverage *coverage);
DEFINE_AUTO(coverage)
