/*
 * Holds one source of cost to a share of a CPU by turning it off and on. Pure. While limited, it
 * runs until it has spent a second's share, and is paused until it has earned that again.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* All zeros is one without a limit. */
struct ration {
    bool is_limited, is_paused;
    double share; /* Of a CPU. The owner may change it at any time. */

    /* Private. */
    double credit_ns;
    double arrears_ns;     /* What it must leave unspent for the limit to end. */
    double on_ns, used_ns; /* Since it was resumed. */
    double pace;           /* The share of a CPU that it last took while it ran. */
};

/* Begins with a pause. Set `share` before the next call. */
void ration_limit(struct ration *ration, double pace, double arrears_ns);
void ration_charge(struct ration *ration, double elapsed_ns, double cost_ns);
/* How long a limited one may be left until the next charge. */
double ration_due_in_ns(const struct ration *ration);
