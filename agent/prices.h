/* What the events of a capture cost besides their samples, from the host's unit costs. */
#pragma once

#include "agent/calibration.h"
#include "agent/events.h"

/* How an event's passes are counted. */
enum pass_counting {
    PASSES_UNCOUNTED,
    PASSES_BY_PROGRAM,
    PASSES_BY_COUNTER,
};

struct event_price {
    uint64_t pass_ns; /* Of each pass that is counted. */
    uint64_t hit_ns;  /* More for a unit of its period; 0 if that is no hit. */
    uint64_t trap_ns; /* The part of that which the cost of a sample leaves out. */
};

struct event_price price_of_event(const struct event_spec *event, enum pass_counting counting,
                                  const struct unit_costs *costs);

/*
 * While events are confined to cgroups, the kernel stops and starts them at each context switch
 * between two cgroups, whether those are in the scope or not. Each price adds to the one before.
 */
struct switch_price {
    uint64_t any_ns;
    uint64_t crossing_ns; /* For one between cgroups. */
    uint64_t border_ns;   /* For one into the scope or out of it, for clocks and counters. */
};

/* For the struct perf_event_attr of the confined events. */
struct switch_price price_of_switch(const GArray *attrs, const struct unit_costs *costs);
