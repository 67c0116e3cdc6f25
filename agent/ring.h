/* One CPU's perf ring buffer. It belongs to no real event, so events may come and go. */
#pragma once

#include "common/base/error.h"

#include <linux/perf_event.h>
#include <stdint.h>

struct ring {
    int fd; /* Readable once the wake-up mark is passed. */
    struct perf_event_mmap_page *control;
    uint8_t *data;
    size_t size_bytes; /* A power of two. */
    uint64_t mark;
    uint32_t sequence; /* The control page's, at the last ring_take_starts(). */
};

/* Memory that cannot be locked is ERROR_LIMIT. */
bool ring_open(struct ring *ring, int cpu, size_t size_bytes, size_t wakeup_bytes, GError **error);
void ring_close(struct ring *ring);

uint64_t ring_unread_bytes(const struct ring *ring);

/*
 * How often the kernel has started a clock, a counter or a software event that writes here, since
 * the last call. It updates the control page each time.
 */
uint64_t ring_take_starts(struct ring *ring);

/* The record is whole, and borrowed for the call. */
typedef void ring_reader(void *context, const struct perf_event_header *record);

/* Marks the end of what the ring holds now, so that a storm cannot keep its reader for ever. */
void ring_mark(struct ring *ring);
/* Reads and frees at most so many records before the mark, and returns their number. */
uint64_t ring_drain(struct ring *ring, uint64_t max_count, ring_reader *read, void *context);
