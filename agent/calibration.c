#include "agent/calibration.h"

#include "agent/kernel.h"
#include "agent/passes.h"
#include "agent/tracepoints.h"
#include "common/base/clock.h"

#include <linux/hw_breakpoint.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    TIMER_PERIOD_NS = 100000,
    TIMER_GAPS = 15,
    MIN_GAP_NS = 700, /* Two clock reads with no interrupt between them are much closer. */
    MAX_SPIN_NS = 20000000,
    ROUNDS = 31,
    POLLS_PER_ROUND = 256,
    CALLS_PER_ROUND = 16,
    CALL_TIMINGS = 6,
    REST_US = 500,
    /* Fitted to the slowdowns of a deep stack, and of the benchmark's storms. */
    STEPS_PER_FRAME = 3,
    STEPS_PER_PROBE = 8,
    STEPS_PER_HIT = 5,
    STEPS_PER_SYSCALL_HIT = 11,
    STEPS_PER_PASS = 2,
    STEPS_PER_SYSCALL_PASS = 4,
    STEPS_PER_MAPPING = 12,
    STEPS_PER_RESCHEDULING = 16,
    STEPS_PER_TRAP = 10, /* Beyond entering the kernel. */
    RING_BYTES = 16 << 10,
    COPIES_RING_BYTES = 512 << 10, /* As a real one, too large to stay in the nearest cache. */
};

/* An event on this thread. Its ring is read-only, so the kernel overwrites and never drops. */
struct probe {
    int fd;
    void *ring;
    size_t mapped_bytes;
};

static bool probe_open(struct probe *probe, struct perf_event_attr attr)
{
    attr.type = attr.type ? attr.type : PERF_TYPE_SOFTWARE;
    attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN;
    attr.exclude_kernel = attr.exclude_hv = true;
    probe->fd = kernel_open_event(&attr, 0, -1, 0);
    if (probe->fd < 0)
        return false;
    const size_t page_bytes = (size_t)getpagesize();
    probe->mapped_bytes =
        page_bytes + MAX(attr.sample_stack_user ? COPIES_RING_BYTES : RING_BYTES, page_bytes);
    probe->ring = mmap(NULL, probe->mapped_bytes, PROT_READ, MAP_SHARED, probe->fd, 0);
    return true;
}

static void probe_close(struct probe *probe)
{
    if (probe->ring != MAP_FAILED)
        munmap(probe->ring, probe->mapped_bytes);
    close(probe->fd);
}

static int compare_times(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

/* The median, because preemption makes a few of the times far too long. */
static uint64_t median(uint64_t *times_ns, size_t count)
{
    qsort(times_ns, count, sizeof(*times_ns), compare_times);
    return count ? times_ns[count / 2] : 0;
}

/*
 * Most of an interrupt's cost lies outside its handler, above all in a VM. A thread that spins on
 * the clock sees all of it, as a gap.
 */
static uint64_t measure_interrupt(void)
{
    struct probe probe;
    if (!probe_open(&probe, (struct perf_event_attr){ .config = PERF_COUNT_SW_CPU_CLOCK,
                                                      .sample_period = TIMER_PERIOD_NS }))
        return 0;
    uint64_t gaps_ns[TIMER_GAPS];
    size_t count = 0;
    uint64_t before_ns = clock_now_ns(CLOCK_MONOTONIC), end_ns = before_ns + MAX_SPIN_NS;
    while (count < TIMER_GAPS && before_ns < end_ns) {
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
        if (now_ns - before_ns >= MIN_GAP_NS)
            gaps_ns[count++] = now_ns - before_ns;
        before_ns = now_ns;
    }
    probe_close(&probe);
    return median(gaps_ns, count);
}

static uint64_t time_action(void (*action)(void *), void *argument)
{
    uint64_t times_ns[ROUNDS];
    for (size_t i = 0; i < ROUNDS; i++) {
        uint64_t start_ns = clock_now_ns(CLOCK_MONOTONIC);
        action(argument);
        times_ns[i] = clock_now_ns(CLOCK_MONOTONIC) - start_ns;
    }
    return median(times_ns, ROUNDS);
}

/* How much longer an action takes when it makes the event write one record. */
static uint64_t measure_record(struct perf_event_attr attr, void (*action)(void *), void *argument)
{
    uint64_t plain_ns = time_action(action, argument);
    struct probe probe;
    if (!probe_open(&probe, attr))
        return 0;
    uint64_t recorded_ns = time_action(action, argument);
    probe_close(&probe);
    return recorded_ns > plain_ns ? recorded_ns - plain_ns : 0;
}

static void fault_in(void *page)
{
    madvise(page, 1, MADV_DONTNEED);
    *(volatile char *)page = 1;
}

static uint64_t measure_sampled_fault(uint32_t stack_bytes)
{
    char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return 0;
    const struct perf_event_attr faults = { .config = PERF_COUNT_SW_PAGE_FAULTS,
                                            .sample_period = 1,
                                            .sample_type = stack_bytes ? PERF_SAMPLE_STACK_USER : 0,
                                            .sample_stack_user = stack_bytes };
    const uint64_t sample_ns = measure_record(faults, fault_in, page);
    munmap(page, 1);
    return sample_ns;
}

void calibration_measure_stack_copy(struct unit_costs *costs, uint32_t stack_bytes)
{
    const uint64_t plain_ns = measure_sampled_fault(0);
    const uint64_t copying_ns = measure_sampled_fault(stack_bytes);
    costs->stack_copy_ns = MAX(copying_ns, plain_ns) - plain_ns;
}

static void rename_thread(void *name)
{
    prctl(PR_SET_NAME, name);
}

static void call_often(void *number)
{
    for (int i = 0; i < CALLS_PER_ROUND; i++)
        syscall(*(const long *)number);
}

static uint64_t time_call_once(long number)
{
    return time_action(call_often, &number) / CALLS_PER_ROUND;
}

static void poll_all(void *entries)
{
    poll(entries, POLLS_PER_ROUND, 0);
}

/*
 * A few dependent loads and an indirect call in the kernel, as poll() makes for each descriptor. A
 * system call of its own would not do: mitigations can make entering the kernel 20 times as dear.
 */
static uint64_t measure_kernel_step(void)
{
    const int fd = eventfd(0, EFD_CLOEXEC);
    if (fd < 0)
        return 0;
    struct pollfd entries[POLLS_PER_ROUND];
    for (size_t i = 0; i < POLLS_PER_ROUND; i++)
        entries[i] = (struct pollfd){ .fd = fd, .events = POLLIN };
    const uint64_t step_ns = time_action(poll_all, entries) / POLLS_PER_ROUND;
    close(fd);
    return step_ns;
}

struct unit_costs calibration_measure(void)
{
    struct unit_costs costs = { .interrupt_sample_ns = measure_interrupt() };
    costs.inline_sample_ns = measure_sampled_fault(0);

    /* The agent asks to be woken by each side-band record, which is most of the cost. */
    struct perf_event_attr renames = {
        .config = PERF_COUNT_SW_DUMMY, .comm = true, .watermark = true, .wakeup_watermark = 1
    };
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    costs.sideband_ns = measure_record(renames, rename_thread, name);
    /* The unwinder and the probes cannot be timed before they are needed. */
    static uint64_t step_ns; /* Once, before there are threads: they double the cost of poll(). */
    if (!step_ns)
        step_ns = measure_kernel_step();
    costs.frame_ns = STEPS_PER_FRAME * step_ns;
    costs.probe_ns = STEPS_PER_PROBE * step_ns;
    costs.hit_ns = STEPS_PER_HIT * step_ns;
    costs.syscall_hit_ns = STEPS_PER_SYSCALL_HIT * step_ns;
    costs.pass_ns = STEPS_PER_PASS * step_ns;
    costs.syscall_pass_ns = STEPS_PER_SYSCALL_PASS * step_ns;
    costs.mapping_ns = STEPS_PER_MAPPING * step_ns;
    costs.rescheduling_ns = STEPS_PER_RESCHEDULING * step_ns;
    costs.trap_ns = time_call_once(SYS_getegid) + STEPS_PER_TRAP * step_ns;
    costs.single_step_ns = costs.interrupt_sample_ns;
    return costs;
}

static void write_word(void *word)
{
    *(volatile uint64_t *)word = 1;
}

/*
 * A uprobe of our own would need CAP_SYS_ADMIN. A watchpoint raises the same debug exception as a
 * single step, which is most of the cost, above all in a VM.
 */
void calibration_measure_single_step(struct unit_costs *costs)
{
    uint64_t word = 0;
    const struct perf_event_attr watchpoint = { .type = PERF_TYPE_BREAKPOINT,
                                                .bp_type = HW_BREAKPOINT_W,
                                                .bp_addr = (uintptr_t)&word,
                                                .bp_len = sizeof(word) };
    const uint64_t step_ns = measure_record(watchpoint, write_word, &word);
    /* Where a hypervisor only pretends to have watchpoints, none fires. */
    if (step_ns > costs->trap_ns / 2)
        costs->single_step_ns = step_ns;
}

/*
 * The least of several times, with rests between. A CPU is up to twice as slow while the other
 * thread of its core is busy, and the difference of a slow time and a quick one would be far out.
 */
static uint64_t time_call(long number)
{
    uint64_t least_ns = time_call_once(number);
    for (int i = 1; i < CALL_TIMINGS; i++) {
        g_usleep(REST_US);
        const uint64_t time_ns = time_call_once(number);
        least_ns = MIN(least_ns, time_ns);
    }
    return least_ns;
}

uint64_t calibration_time_call(void)
{
    return time_call(SYS_getegid);
}

/* Of a system call. */
struct call_times {
    uint64_t plain_ns;
    uint64_t beside_ns;  /* While another call's tracepoint is open. */
    uint64_t counted_ns; /* The same, while passes are counted. */
    uint64_t hit_ns;     /* While its own is open. */
    uint64_t sample_ns;  /* What a sample adds to that. */
};

/* `hit_ns` is 0 if the tracepoint does not open. */
static struct call_times time_traced_calls(void)
{
    struct call_times times = { .plain_ns = time_call(SYS_getegid) };
    const uint64_t id = tracepoints_id("syscalls:sys_enter_getegid");
    if (id == 0)
        return times;
    struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT, .config = id };
    const int fd = kernel_open_event(&attr, 0, -1, 0);
    if (fd < 0)
        return times;
    times.beside_ns = time_call(SYS_getgid);
    times.hit_ns = time_call(SYS_getegid);
    attr.sample_period = 1;
    times.sample_ns = measure_record(attr, call_often, &(long){ SYS_getegid }) / CALLS_PER_ROUND;
    struct passes *passes = passes_open_program("sys_enter");
    times.counted_ns = time_call(SYS_getgid);
    passes_free(passes);
    close(fd);
    return times;
}

void calibration_measure_tracepoints(struct unit_costs *costs, bool counts_passes)
{
    const struct call_times times = time_traced_calls();
    const uint64_t beside_ns = MAX(times.beside_ns, times.plain_ns);
    if (times.hit_ns <= beside_ns)
        return;
    /* While an earlier capture keeps calls on the slow path, that seems to cost nothing. */
    static _Atomic uint64_t slow_path_ns;
    slow_path_ns = MAX(slow_path_ns, beside_ns - times.plain_ns);
    costs->pass_ns = counts_passes ? MAX(times.counted_ns, beside_ns + 1) - beside_ns : 0;
    costs->hit_ns = costs->pass_ns + times.hit_ns - beside_ns;
    costs->inline_sample_ns = times.sample_ns ? times.sample_ns : costs->inline_sample_ns;
    costs->syscall_pass_ns = costs->pass_ns + slow_path_ns;
    costs->syscall_hit_ns = costs->hit_ns + slow_path_ns;
}
