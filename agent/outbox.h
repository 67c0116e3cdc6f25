/*
 * The batches that the collector has yet to acknowledge. A thread of its own does all the work on
 * the spool, so that neither the sampler, which puts, nor the sender, which takes, waits for a
 * disk.
 */
#pragma once

#include "common/base/cleanup.h"
#include "common/base/error.h"

#include <stdint.h>

struct outbox;

enum outbox_role {
    OUTBOX_OF_SWEEP,
    OUTBOX_OF_RUN,
    OUTBOX_FINAL, /* The run's last. */
};

enum outbox_outcome {
    OUTBOX_UNSENT,
    OUTBOX_DELIVERED,
    OUTBOX_REFUSED,
};

/* A full or read-only disk is no error: batches then wait in memory. */
struct outbox *outbox_open(const char *folder, uint64_t spool_bytes, GError **error);
/* Accepts NULL. No other call may be in progress. */
void outbox_free(struct outbox *outbox);
DEFINE_AUTO(outbox)

/* As a run starts: takes over the batch of SPOOL_OPENING, and waits briefly for the disk. */
void outbox_begin_run(struct outbox *outbox, GBytes *opening);
bool outbox_follows_kill(const struct outbox *outbox);
/* Batches dropped since the last call, for the next batch to report. */
uint64_t outbox_take_drops(struct outbox *outbox);
/* Takes the batch over. If it is dropped in its turn, the `drops` it reports count again. */
void outbox_put(struct outbox *outbox, GBytes *batch, enum outbox_role role, uint64_t drops);

/*
 * Waits for a batch, which is borrowed until outbox_settle(). A fresh one is given no sooner than
 * the first time, and one from the backlog no sooner than the second (CLOCK_MONOTONIC). NULL means
 * that there is no more to send. One thread only.
 */
GBytes *outbox_take(struct outbox *outbox, uint64_t fresh_ns, uint64_t backlog_ns,
                    bool *is_backlog);
void outbox_settle(struct outbox *outbox, enum outbox_outcome outcome);

/*
 * Nothing more will be put. Has the rest taken without pauses, and waits until it is delivered, an
 * attempt fails or the time is up.
 */
void outbox_drain(struct outbox *outbox, uint64_t patience_ns);
/* Once the sender has ended: leaves the rest on disk. An error means that batches were lost. */
bool outbox_close(struct outbox *outbox, GError **error);
