/* While `off-cpu` is paused, the kernel's counters still say how long each thread was blocked. */
#pragma once

#include "common/capture/capture.h"

struct blocked_thread {
    uint32_t row; /* In the open batch. */
    uint64_t blocked_ns, run_ns;
    uint64_t queued_ns; /* Of which a wait includes the part that follows its waking. */
};

/*
 * `threads` has a struct blocked_thread by tid. Keeps those whose waits may have been missed: all
 * in a batch with a pause, and later those that have not run since. The set `unfollowed` holds
 * their tids from one batch to the next.
 */
void missed_waits_choose(GHashTable *threads, GHashTable *unfollowed, bool was_paused);

/* Makes the event's samples in the open batch add up to those threads' counters. */
void missed_waits_make_up(struct capture *capture, uint32_t event, GHashTable *threads,
                          uint64_t end_ns);
