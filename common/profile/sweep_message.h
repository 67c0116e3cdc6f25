/* An agent's poll for sweep orders, and the answers to it. schema/messages.md describes them. */
#pragma once

#include "common/base/array.h"
#include "common/base/cleanup.h"
#include "common/base/error.h"

#include <stdint.h>

/* Zero and NULL mean the agent's default. */
struct sweep_order {
    uint64_t id;
    uint64_t key; /* Unlike the id, it differs from those of any other collector. */
    uint64_t duration_ns, frequency_hz, period, ring_pages;
    uint64_t syscalls, off_cpu;
    char **events, **cgroups, **cids;
};

void sweep_order_clear(struct sweep_order *order);

enum sweep_progress {
    SWEEP_RUNNING,
    SWEEP_DONE,
    SWEEP_FAILED,
};

/* Ends in NULL. */
extern const char *const sweep_progress_names[];

/* What became of an order. */
struct sweep_report {
    uint64_t key;
    enum sweep_progress progress;
    uint64_t batches; /* That it made, once it has ended. */
    char *reason;     /* Never NULL. */
};

/* An array of struct sweep_report that frees their reasons. */
GArray *sweep_reports_new(void);

struct sweep_poll {
    char *host;
    char **labels;   /* Keys and values in turn; or NULL. */
    GArray *reports; /* Of its latest orders. */
};

/* The connection adds the host. */
GBytes *sweep_poll_pack(char *const *labels, const GArray *reports);
bool request_is_poll(const void *message, size_t size_bytes);
/* `host` is the token's, or "" to take the one that the message names. */
struct sweep_poll *sweep_poll_unpack(const void *message, size_t size_bytes, const char *host,
                                     GError **error);
/* Accepts NULL. */
void sweep_poll_free(struct sweep_poll *poll);
DEFINE_AUTO(sweep_poll)

enum poll_answer {
    POLL_IDLE,
    POLL_START,
    POLL_STOP, /* End the sweep that is running. */
};

/* Only POLL_START has an order. */
GBytes *poll_answer_pack(enum poll_answer answer, const struct sweep_order *order);
/* The order starts zeroed, and the caller clears it. Any other reply is an error. */
bool poll_answer_unpack(GBytes *reply, enum poll_answer *answer, struct sweep_order *order,
                        GError **error);
