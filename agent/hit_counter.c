/*
 * Reading a perf counter interrupts its CPU. So each step writes a small record instead, to a ring
 * that is never read: the kernel overwrites it, and its head is the count.
 */
#include "agent/hit_counter.h"

#include "agent/kernel.h"
#include "common/base/array.h"

#include <bpf/libbpf.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    STEPS_PER_ALARM = 1024,
    EMPTY_SAMPLE_BYTES = sizeof(struct perf_event_header),
    ANONYMOUS_MAPPING_BYTES = 48,
};

struct cpu_counter {
    int fd;
    struct perf_event_mmap_page *ring; /* NULL while it is closed. */
    uint64_t earlier;                  /* Hits from before it was last opened. */
};

struct hit_counter {
    struct perf_event_attr attr;
    uint64_t step, step_bytes;
    size_t mapped_bytes;
    GArray *cpus; /* struct cpu_counter, for each that is possible. */
    int alarm_fd;
    bool is_on;
};

static struct hit_counter *counter_new(struct perf_event_attr attr, uint32_t step_bytes)
{
    attr.watermark = true;
    attr.wakeup_watermark = STEPS_PER_ALARM * step_bytes;
    const size_t page_bytes = (size_t)getpagesize();
    const size_t ring_bytes = (size_t)1 << g_bit_storage(attr.wakeup_watermark - 1);
    struct hit_counter *counter = g_new(struct hit_counter, 1);
    *counter = (struct hit_counter){ .attr = attr,
                                     .step = MAX(attr.sample_period, 1),
                                     .step_bytes = step_bytes,
                                     .mapped_bytes = page_bytes + MAX(ring_bytes, page_bytes) };
    counter->cpus =
        g_array_set_size(ARRAY_NEW(struct cpu_counter), (guint)MAX(libbpf_num_possible_cpus(), 0));
    counter->alarm_fd = epoll_create1(EPOLL_CLOEXEC);
    return counter;
}

struct hit_counter *hit_counter_new(uint32_t type, uint64_t config, uint64_t step)
{
    const struct perf_event_attr attr = { .type = type, .config = config, .sample_period = step };
    return counter_new(attr, EMPTY_SAMPLE_BYTES);
}

struct hit_counter *hit_counter_new_mappings(void)
{
    const struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
                                          .config = PERF_COUNT_SW_DUMMY,
                                          .mmap_data = true };
    return counter_new(attr, ANONYMOUS_MAPPING_BYTES);
}

void hit_counter_free(struct hit_counter *counter)
{
    if (!counter)
        return;
    hit_counter_enable(counter, false);
    if (counter->alarm_fd >= 0)
        close(counter->alarm_fd);
    g_array_unref(counter->cpus);
    g_free(counter);
}

static bool open_cpu(struct hit_counter *counter, unsigned cpu)
{
    struct cpu_counter *own = ARRAY_AT(struct cpu_counter, counter->cpus, cpu);
    own->fd = kernel_open_event(&counter->attr, -1, (int)cpu, 0);
    if (own->fd < 0)
        return false;
    void *ring = mmap(NULL, counter->mapped_bytes, PROT_READ, MAP_SHARED, own->fd, 0);
    if (ring == MAP_FAILED) {
        close(own->fd);
        return false;
    }
    own->ring = ring;
    epoll_ctl(counter->alarm_fd, EPOLL_CTL_ADD, own->fd,
              &(struct epoll_event){ .events = EPOLLIN });
    return true;
}

static void close_cpu(struct hit_counter *counter, unsigned cpu)
{
    struct cpu_counter *own = ARRAY_AT(struct cpu_counter, counter->cpus, cpu);
    if (!own->ring)
        return;
    const uint64_t seen = hit_counter_total(counter, cpu);
    uint64_t count = 0;
    own->earlier =
        read(own->fd, &count, sizeof(count)) > 0 ? MAX(own->earlier + count, seen) : seen;
    munmap(g_steal_pointer(&own->ring), counter->mapped_bytes);
    close(own->fd);
}

bool hit_counter_enable(struct hit_counter *counter, bool enabled)
{
    if (enabled == counter->is_on)
        return true;
    counter->is_on = false;
    for (unsigned cpu = 0; cpu < counter->cpus->len; cpu++) {
        if (enabled)
            counter->is_on |= open_cpu(counter, cpu); /* One that is offline refuses. */
        else
            close_cpu(counter, cpu);
    }
    return counter->is_on == enabled;
}

uint64_t hit_counter_total(const struct hit_counter *counter, unsigned cpu)
{
    const struct cpu_counter *own = ARRAY_AT(struct cpu_counter, counter->cpus, cpu);
    const uint64_t head = own->ring ? __atomic_load_n(&own->ring->data_head, __ATOMIC_RELAXED) : 0;
    return own->earlier + head / counter->step_bytes * counter->step;
}

int hit_counter_alarm_fd(const struct hit_counter *counter)
{
    return counter->alarm_fd;
}
