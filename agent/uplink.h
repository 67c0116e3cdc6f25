/* Delivers packed batches to the collector, through the spool, from threads of its own. */
#pragma once

#include "agent/identity.h"
#include "agent/outbox.h"
#include "common/base/cleanup.h"
#include "common/base/error.h"

#include <stdint.h>

struct uplink;

struct uplink_options {
    const char *urls; /* With commas between them. */
    const char *host;
    struct identity_options identity; /* Copied. */
    const char *state_folder;         /* Copied. What an earlier run left there is sent too. */
    uint64_t spool_bytes;             /* Past this the oldest batches are dropped. */
};

struct uplink *uplink_start(const struct uplink_options *options, GError **error);

/* For polls, which share the connections with the batches. Borrowed. */
struct collectors *uplink_collectors(struct uplink *uplink);

/* How many batches it has lost since the last call. The next batch should report them. */
uint64_t uplink_take_drops(struct uplink *uplink);

/* Whether the last run with this state folder was killed. */
bool uplink_follows_kill(const struct uplink *uplink);
/* Takes over a batch that the next run sends, if this one is killed before it has made one. */
void uplink_begin_run(struct uplink *uplink, GBytes *opening);

/* Takes it over, and waits for neither the network nor the disk. It reports so many drops. */
void uplink_send(struct uplink *uplink, GBytes *batch, enum outbox_role role, uint64_t drops);

/*
 * Sends what is held until an attempt fails or the time is up, and leaves the rest in the state
 * folder. An error means that batches were lost. Nothing may be sent afterwards.
 */
bool uplink_finish(struct uplink *uplink, uint64_t patience_ns, GError **error);

/* Accepts NULL. */
void uplink_free(struct uplink *uplink);
DEFINE_AUTO(uplink)
