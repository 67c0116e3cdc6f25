/* When one source was turned off, for the batches that have yet to say so. Pure. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* A list of pauses is a GArray of these, oldest first. */
struct pause {
    uint64_t from_ns;
    uint64_t until_ns; /* UINT64_MAX while it lasts. */
};

bool pauses_last(const GArray *pauses);
/* Begins a pause, or ends the one that lasts. */
void pauses_turn(GArray *pauses, uint64_t now_ns);

/* The time paused within a range. */
uint64_t pauses_within_ns(const GArray *pauses, uint64_t from_ns, uint64_t until_ns);

/*
 * What a sample of this time counts for, in a batch that ends at `end_ns`. Each run stands for
 * itself and for the pause before it.
 */
double pauses_weight(const GArray *pauses, uint64_t time_ns, uint64_t end_ns);

/* Drops those that a batch with this end has made up for. */
void pauses_forget(GArray *pauses, uint64_t end_ns);
