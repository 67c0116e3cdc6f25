/* When one source was turned off, for the batches that have yet to say so. Pure. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* A list of pauses is a GArray of these, oldest first. */
struct pause {
    uint64_t from_ns;
    uint64_t until_ns; /* UINT64_MAX while it lasts. */
    /* As planned, if the run after it is a slice that stands for a cycle; or 0. */
    double cycle_ns, slice_ns;
};

bool pauses_last(const GArray *pauses);
void pauses_begin(GArray *pauses, uint64_t now_ns);
void pauses_end(GArray *pauses, uint64_t now_ns, double cycle_ns, double slice_ns);

/* The time paused within a range. */
uint64_t pauses_within_ns(const GArray *pauses, uint64_t from_ns, uint64_t until_ns);

/* The time between two pauses. */
struct run {
    uint64_t from_ns;
    uint64_t until_ns; /* UINT64_MAX while it lasts. */
    double weight;     /* What a sample in it counts for. */
    double cycle_ns;   /* What it stands for, if it is a slice; or 0. */
};

struct run pauses_run_at(const GArray *pauses, uint64_t time_ns);

/* Drops those that have no bearing on this time or later. */
void pauses_forget(GArray *pauses, uint64_t time_ns);
