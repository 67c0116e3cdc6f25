#include "agent/ring.h"

#include "agent/kernel.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

bool ring_open(struct ring *ring, int cpu, size_t size_bytes, size_t wakeup_bytes, GError **error)
{
    const struct perf_event_attr owner = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .disabled = true,
        .exclude_kernel = true,
        .watermark = true,
        .wakeup_watermark = (uint32_t)wakeup_bytes,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
    };
    int fd = kernel_open_event(&owner, 0, cpu, 0);
    if (fd < 0)
        return kernel_explain_refusal(&owner, "perf events", 0, errno, error);

    size_t page_bytes = (size_t)getpagesize();
    void *mapped = mmap(NULL, page_bytes + size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED) {
        error_set(error, ERROR_LIMIT,
                  "cannot lock a ring of %zu pages for CPU %d: %s; lower -m, raise sysctl "
                  "kernel.perf_event_mlock_kb or ulimit -l, or run with CAP_IPC_LOCK",
                  size_bytes / page_bytes, cpu, g_strerror(errno));
        close(fd);
        return false;
    }
    *ring = (struct ring){ fd, mapped, (uint8_t *)mapped + page_bytes, size_bytes, 0, 0 };
    return true;
}

void ring_close(struct ring *ring)
{
    if (!ring->control)
        return;
    munmap(ring->control, (size_t)getpagesize() + ring->size_bytes);
    close(ring->fd);
    ring->control = NULL;
}

uint64_t ring_unread_bytes(const struct ring *ring)
{
    return __atomic_load_n(&ring->control->data_head, __ATOMIC_RELAXED) - ring->control->data_tail;
}

uint64_t ring_take_starts(struct ring *ring)
{
    const uint32_t before = ring->sequence;
    ring->sequence = __atomic_load_n(&ring->control->lock, __ATOMIC_RELAXED);
    return (ring->sequence - before) / 2; /* As an update begins, and as it ends. */
}

void ring_mark(struct ring *ring)
{
    ring->mark = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

uint64_t ring_drain(struct ring *ring, uint64_t max_count, ring_reader *read, void *context)
{
    uint64_t count = 0;
    for (uint64_t tail = ring->control->data_tail; tail != ring->mark && count < max_count;
         count++) {
        /* Records are multiples of 8 bytes long, so a header is never split. */
        size_t offset = tail & (ring->size_bytes - 1), until_end = ring->size_bytes - offset;
        const struct perf_event_header *record = (const void *)(ring->data + offset);
        if (record->size <= until_end) {
            read(context, record);
        } else {
            g_autofree uint8_t *joined = g_malloc(record->size);
            memcpy(joined, record, until_end);
            memcpy(joined + until_end, ring->data, record->size - until_end);
            read(context, (const void *)joined);
        }
        tail += record->size;
        __atomic_store_n(&ring->control->data_tail, tail, __ATOMIC_RELEASE);
    }
    return count;
}
