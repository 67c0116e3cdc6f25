/*
 * A locked folder of packed batches, one to a file, as schema/spool.md describes. Its memory does
 * not grow with their number. Every call may block on the disk; one thread at a time.
 */
#pragma once

#include "common/base/cleanup.h"
#include "common/base/error.h"

#include <stdint.h>

#define SPOOL_DEFAULT_BYTES (UINT64_C(256) << 20)
#define SPOOL_MIN_BYTES (UINT64_C(16) << 10)

struct spool;

/* Where a host's agent keeps its state unless told otherwise. The caller frees the result. */
char *spool_default_folder(const char *host);

/* Whether a spool could be kept there, with errors as spool_attach()'s. Changes nothing. */
bool spool_check_folder(const char *folder, GError **error);

/* Touches nothing. The spool is empty until it is attached. */
struct spool *spool_new(const char *folder, uint64_t max_bytes);
/* Accepts NULL. */
void spool_free(struct spool *spool);
DEFINE_AUTO(spool)

/*
 * Makes, locks and reads the folder, unless that is done. ERROR_UNAVAILABLE means that the disk is
 * full or read-only, and whatever could be read is still on offer.
 */
bool spool_attach(struct spool *spool, GError **error);

/* Whether the cap and the disk can take a batch of this size, once older ones have made way. */
bool spool_admits(struct spool *spool, size_t size_bytes, GError **error);
bool spool_has_room(const struct spool *spool, size_t size_bytes);

/* Returns the batch's number, or 0. It then outlasts the process, but not yet a power cut. */
uint64_t spool_put(struct spool *spool, GBytes *batch, GError **error);
/* What the next run is to learn of this one, should it be killed. */
enum spool_mark {
    SPOOL_UNMARKED, /* Nothing: it has not begun, or its final batch is safe. */
    SPOOL_OPENING,  /* That it began, from a batch that only the next run offers. */
    SPOOL_RUNNING,  /* That it did not finish. */
};

enum spool_mark spool_mark(const struct spool *spool);
/* After a failure spool_mark() is another, and the caller may try again later. */
void spool_set_mark(struct spool *spool, enum spool_mark mark, GBytes *opening);
/* Whether the run before left its mark. */
bool spool_follows_kill(const struct spool *spool);
/* Makes every batch outlast a power cut. */
void spool_sync(struct spool *spool);

uint64_t spool_count(const struct spool *spool);
/* The lowest number, or 0 if it is empty. */
uint64_t spool_oldest(struct spool *spool);

/* Checks the batch, and sets *drops to the dropped batches that it reports. The caller unrefs it.
 */
GBytes *spool_read(struct spool *spool, uint64_t number, uint64_t *drops, GError **error);

/* After either call the batch is not on offer again, even if the disk keeps its file. */
bool spool_remove(struct spool *spool, uint64_t number);
/* Keeps the latest few for a person to look at. Returns the path, to be freed, or NULL. */
char *spool_set_aside(struct spool *spool, uint64_t number);

/* Drops that no batch reports yet pass from one run to the next through these. */
void spool_leave_drops(struct spool *spool, uint64_t drops);
uint64_t spool_take_drops(struct spool *spool);
