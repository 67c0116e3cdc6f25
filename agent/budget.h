/* Measures a capture for its governor, carries out what that decides, and tells the batches. */
#pragma once

#include "agent/activity.h"
#include "agent/sampler.h"

struct budget;

/* Everything here is borrowed. */
struct budget_options {
    double share;   /* Of a CPU; 0 for no limit. */
    GArray *events; /* struct event_spec */
    struct capture *capture;
    struct sampler *sampler;
    struct activity *activity; /* Or NULL. */
    bool syscalls;
    uint64_t sweep; /* Its id, or 0. */
    const struct unit_costs *costs;
};

/* `agent_ns` is always the running total of the CPU time that the capture has taken. */
struct budget *budget_new(const struct budget_options *options, uint64_t agent_ns);
/* Accepts NULL. */
void budget_free(struct budget *budget);

/* Call often while there is work, and by budget_due_ns() at the latest. */
void budget_watch(struct budget *budget, uint64_t agent_ns);
/* On CLOCK_MONOTONIC; UINT64_MAX if it can wait for work. */
uint64_t budget_due_ns(const struct budget *budget);
/* Call whenever the capture has been flushed up to this time. */
void budget_note_flush(struct budget *budget, uint64_t flushed_ns);

/* Makes the open batch's periods stand for the pauses too. Call once, just before it is taken. */
void budget_scale(struct budget *budget, uint64_t start_ns, uint64_t end_ns);
/*
 * Gives a batch that has its costs the time that each source was paused. Its times are those of
 * CLOCK_MONOTONIC plus the offset.
 */
void budget_account(struct budget *budget, struct batch *batch, int64_t wall_offset_ns);
/* Call after that, unless the batch is the last. */
void budget_review(struct budget *budget, const struct batch *batch, uint64_t agent_ns);
