/* Scales the samples of a source that ran in slices, so that they stand for all the time. Pure. */
#pragma once

#include "common/profile/batch.h"

struct sliced_event {
    bool is_included;
    double hit_ns, sample_ns; /* What they cost the thread that causes them. */
};

/* `events` has one for each of the batch's. Times are those of the pauses. */
void slices_scale(struct batch *batch, const struct sliced_event *events, const GArray *pauses,
                  uint64_t start_ns, uint64_t end_ns);
