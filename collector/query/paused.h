/* What agents turned off for part of the time, to keep to their budgets. */
#pragma once

#include "common/profile/batch.h"

enum paused_kind {
    PAUSED_EVENT,
    PAUSED_SIDEBAND,
    PAUSED_SYSCALLS,
    PAUSED_EXITS,
    PAUSED_SCOPE,
    PAUSED_FILTER,
    PAUSED_KINDS,
};

struct paused {
    enum paused_kind kind;
    char *event;       /* "" for the other kinds. */
    uint64_t time_ns;  /* Summed over the hosts. */
    GHashTable *hosts; /* Their names. */
};

/* Its keys are struct paused, by kind and event. */
GTree *paused_tree_new(void);
/* A time of 0 adds nothing. */
void paused_add(GTree *tree, enum paused_kind kind, const char *event, const char *host,
                uint64_t time_ns);
/* Adds all but the events. */
void paused_add_stats(GTree *tree, const struct batch *batch);
