/*
 * Holds one source of cost to a share of a CPU by turning it off and on. It does no I/O.
 *
 * While limited, it runs freely if it has credit and its last slice was calm. Otherwise time passes
 * in cycles, in each of which it runs for one slice. A slice is planned before its cycle and placed
 * in it by chance, so what it sees is a fair sample of the cycle, however the load comes and goes.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum ration_phase {
    RATION_FREE,
    RATION_BEFORE_SLICE,
    RATION_SLICE,
    RATION_AFTER_SLICE,
};

/* All zeros is one without a limit. */
struct ration {
    bool is_limited, is_paused;
    double share;              /* Of a CPU. The owner may change it at any time. */
    double cycle_ns, slice_ns; /* Both 0 while it runs freely. */

    /* Private. */
    enum ration_phase phase;
    bool has_run;
    double credit_ns;
    double arrears_ns;            /* What it must leave unspent for the limit to end. */
    double before_ns, left_ns;    /* The time before the slice, and that left in the phase. */
    double on_ns, used_ns;        /* In this cycle or free run. */
    double kernel_ns, closing_ns; /* In this cycle. */
    double age_ns;                /* Since it last ran freely. */
    double pace;                  /* The most of a CPU that it has lately taken while it ran. */
};

/* Begins with a cycle. Set `share` first. */
void ration_limit(struct ration *ration, double pace, double arrears_ns);
/* The kernel's part of the cost is that which shows whether the storm goes on. */
void ration_charge(struct ration *ration, double elapsed_ns, double cost_ns, double kernel_ns);
/* Says that a slice really began, or ended, this long after the last charge. */
void ration_delay(struct ration *ration, double delay_ns);
/* False without a limit, and once a free run has lasted a cycle. */
bool ration_is_in_storm(const struct ration *ration);
/* How long a limited one may be left until the next charge. */
double ration_due_in_ns(const struct ration *ration);
