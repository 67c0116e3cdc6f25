/*
 * Holds a capture to its budget. The caller measures, and carries out what is decided.
 *
 * Cost is paid from a credit that refills at the budget's rate, so a burst passes untouched and
 * anything longer is thinned to well under the budget. Between that level and a third of it nothing
 * changes, which keeps the rate from swinging. A cost that thinning cannot lower is a tap's, and
 * that is turned off for part of the time.
 */
#pragma once

#include "agent/ration.h"
#include "common/base/clock.h"

/* Running totals. Here and in a toll, the kernel's costs are those of the CPU that has most. */
struct spending {
    uint64_t now_ns;
    uint64_t samples, sampling_ns, agent_ns;
    bool has_backlog; /* Some of the latest samples may be from before the last change of rate. */
};

/* A tap's running totals. */
struct toll {
    uint64_t kernel_ns;
    uint64_t work;     /* The agent's, counted in samples. Its time is shared out by this. */
    uint64_t agent_ns; /* The part of the agent's time that is known to be this tap's. */
};

enum mark {
    MARK_WATCH,
    MARK_CHANGE,
    MARK_SHARING,
    MARK_INTERVAL,
    MARKS,
};

struct tap {
    /* The caller's. */
    struct toll toll;
    bool is_silent; /* Its cost wakes nobody. */

    struct ration ration; /* The caller obeys `is_paused`. */

    /* Private. */
    struct toll marks[MARKS];
    double load, kernel_load; /* Its share of a CPU in the window being judged. */
    double drawn_ns;          /* From the credit, lately. */
};

struct governor {
    double budget;
    uint64_t thinning; /* Take one sample in so many. */

    /* Private. */
    GArray *taps;
    uint64_t max_thinning;
    double credit_ns;
    double drain; /* The share of a CPU by which the last look was over the budget. */
    /* What cannot be saved: in the last interval, and in both of the last two. */
    double last_other, upkeep;
    struct spending marks[MARKS];
    bool has_thinned; /* In this interval, whose drops may then be from before that. */
    bool was_over;    /* The last window that was judged was over the budget. */
    unsigned cautious_intervals;
};

/* Beyond `max_thinning` no event gives fewer samples. Borrows the array of struct tap. */
void governor_init(struct governor *governor, double budget, uint64_t max_thinning, GArray *taps,
                   const struct spending *now);

/* Call often while there is work, and by governor_due_ns() at the latest. */
void governor_watch(struct governor *governor, const struct spending *now);
/* UINT64_MAX if it can wait for work. */
uint64_t governor_due_ns(const struct governor *governor);

/* Call at the end of each interval, with its drop rate. */
void governor_review(struct governor *governor, const struct spending *now, double drop_rate);
