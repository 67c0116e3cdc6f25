/* Sleeps until a sampler has work, and keeps what wakes it often from doing so too often. */
#pragma once

#include "agent/sampler.h"

struct waker;

/* Borrows the sampler and the descriptors. */
struct waker *waker_new(const struct sampler *sampler, const int *stop_fds, size_t stop_fd_count);
/* Accepts NULL. */
void waker_free(struct waker *waker);
DEFINE_AUTO(waker)

/* Call after sampler_reopen(). */
void waker_renew(struct waker *waker);

/* What ended a wait. All are false if it was samples, an alarm or the deadline. */
struct wakeup {
    bool has_stop;
    bool has_cgroups;       /* It is time for sampler_follow_cgroups(). */
    bool has_only_sideband; /* The next wait ends soon, once the rest of those records has come. */
};

/* The deadline is on CLOCK_MONOTONIC. */
struct wakeup waker_wait(struct waker *waker, uint64_t deadline_ns);
