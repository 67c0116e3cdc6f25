/*
 * A load whose profile is known in advance. Its arguments are steps, each a name and a number, done
 * in order: `workload alpha 300 beta 100 getppid 1980`. The table at the end lists them. With
 * `forever` before them, they repeat.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static volatile uint64_t sink;

static uint64_t cpu_time_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Reads the clock rarely, so that nearly every sample lands in the caller. */
static inline __attribute__((always_inline)) void spin(uint64_t cpu_ms, uint64_t increment)
{
    uint64_t end_us = cpu_time_us() + cpu_ms * 1000;
    while (cpu_time_us() < end_us)
        for (int i = 0; i < 200000; i++)
            sink += increment;
}

/* The increments differ so that the compiler cannot fold these into one function. */
static NOINLINE void spin_alpha(uint64_t cpu_ms)
{
    spin(cpu_ms, 1);
}

static NOINLINE void spin_beta(uint64_t cpu_ms)
{
    spin(cpu_ms, 2);
}

static NOINLINE void call_inner(uint64_t cpu_ms)
{
    spin_alpha(cpu_ms);
}

static NOINLINE void call_outer(uint64_t cpu_ms)
{
    call_inner(cpu_ms);
}

static NOINLINE void call_getppid(uint64_t calls)
{
    while (calls--)
        syscall(SYS_getppid);
}

static NOINLINE void call_getsid(uint64_t calls)
{
    while (calls--)
        syscall(SYS_getsid, 0);
}

static NOINLINE void fail_getsid(uint64_t calls)
{
    while (calls--)
        syscall(SYS_getsid, INT32_MAX); /* Above any pid. */
}

static NOINLINE void cancel_alarms(uint64_t calls)
{
    while (calls--)
        alarm(0);
}

static NOINLINE void fault_minor(uint64_t pages)
{
    size_t page_bytes = getpagesize(), size_bytes = pages * page_bytes;
    char *memory =
        mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        err(1, "cannot map memory");
    madvise(memory, size_bytes, MADV_NOHUGEPAGE);
    for (size_t offset = 0; offset < size_bytes; offset += page_bytes)
        ((volatile char *)memory)[offset] = 1;
    munmap(memory, size_bytes);
}

/* Returns a file in the current folder, none of whose pages is in the page cache. */
static int uncached_file(size_t size_bytes)
{
    char name[] = "faults-XXXXXX";
    int fd = mkstemp(name);
    char *zeros = calloc(1, size_bytes);
    if (fd < 0 || !zeros || unlink(name) != 0 ||
        write(fd, zeros, size_bytes) != (ssize_t)size_bytes || fsync(fd) != 0)
        err(1, "cannot write a file in the current folder");
    free(zeros);
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    return fd;
}

static NOINLINE void fault_major(uint64_t pages)
{
    size_t page_bytes = getpagesize(), size_bytes = pages * page_bytes;
    int fd = uncached_file(size_bytes);
    char *memory = mmap(NULL, size_bytes, PROT_READ, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        err(1, "cannot map a file");
    madvise(memory, size_bytes, MADV_RANDOM); /* No read-ahead: one fault for each page. */
    for (size_t offset = 0; offset < size_bytes; offset += page_bytes)
        sink += memory[offset];
    munmap(memory, size_bytes);
    close(fd);
}

static NOINLINE void sleep_ms(uint64_t ms)
{
    nanosleep(&(struct timespec){ .tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000 }, NULL);
}

static NOINLINE void fork_children(uint64_t children)
{
    while (children--) {
        pid_t pid = fork();
        if (pid == 0)
            _exit(0);
        if (pid < 0 || waitpid(pid, NULL, 0) < 0)
            err(1, "cannot run a child");
    }
}

static void *fault_once(void *argument)
{
    fault_minor(1);
    return argument;
}

static NOINLINE void start_threads(uint64_t threads)
{
    for (pthread_t thread; threads--;) {
        if (pthread_create(&thread, NULL, fault_once, NULL) != 0)
            errx(1, "cannot start a thread");
        pthread_join(thread, NULL);
    }
}

static NOINLINE void take_naps(uint64_t naps)
{
    while (naps--)
        nanosleep(&(struct timespec){ .tv_nsec = 1 }, NULL);
}

/* Its rate does not depend on what a call costs. It catches up after a delay. */
static NOINLINE void call_each_ms(uint64_t ms, uint64_t calls)
{
    struct timespec due;
    clock_gettime(CLOCK_MONOTONIC, &due);
    while (ms--) {
        call_getsid(calls);
        due.tv_nsec += 1000000;
        due.tv_sec += due.tv_nsec / 1000000000;
        due.tv_nsec %= 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    }
}

static void call_steadily(uint64_t ms)
{
    call_each_ms(ms, 300);
}

static void call_briskly(uint64_t ms)
{
    call_each_ms(ms, 4000);
}

static void wait_for_input(uint64_t number)
{
    char byte;
    dprintf(STDOUT_FILENO, "waiting %ju\n", (uintmax_t)number);
    if (read(STDIN_FILENO, &byte, 1) < 0)
        err(1, "cannot read standard input");
}

static void print_queued_ns(uint64_t unused __attribute__((unused)))
{
    char run_ns[32], queued_ns[32];
    FILE *file = fopen("/proc/self/schedstat", "r");
    puts(file && fscanf(file, "%31s %31s", run_ns, queued_ns) == 2 ? queued_ns : "0");
    if (file)
        fclose(file);
}

static const struct step {
    const char *name;
    void (*run)(uint64_t number);
} steps[] = {
    { "alpha", spin_alpha },       /* Milliseconds of CPU time. */
    { "beta", spin_beta },         /* The same, in another function. */
    { "nested", call_outer },      /* The same, in call_outer > call_inner > spin_alpha. */
    { "getppid", call_getppid },   /* Calls. runc makes a few too, as a container starts. */
    { "getsid", call_getsid },     /* Calls, which runc does not make. */
    { "badsid", fail_getsid },     /* The same calls, failing. */
    { "alarms", cancel_alarms },   /* Hits of timer:itimer_state, which little else fires. */
    { "minor", fault_minor },      /* Faults. */
    { "major", fault_major },      /* Faults. The current folder must be on a disk. */
    { "fork", fork_children },     /* Children, one at a time, that exit at once. */
    { "threads", start_threads },  /* Threads, likewise, after one minor fault. */
    { "steady", call_steadily },   /* Milliseconds, with 300 calls of getsid in each. */
    { "brisk", call_briskly },     /* The same, with 4,000. */
    { "naps", take_naps },         /* Sleeps, each as short as can be. */
    { "sleep", sleep_ms },         /* Milliseconds. */
    { "queued", print_queued_ns }, /* Prints its time on a run queue so far. */
    { "wait", wait_for_input },    /* Prints "waiting NUMBER" and reads a byte. */
};

static const struct step *step_find(const char *name)
{
    for (size_t i = 0; i < sizeof(steps) / sizeof(steps[0]); i++)
        if (strcmp(name, steps[i].name) == 0)
            return &steps[i];
    errx(2, "no step is called '%s'", name);
}

int main(int argc, char **argv)
{
    bool forever = argc > 1 && strcmp(argv[1], "forever") == 0;
    int first = forever ? 2 : 1;
    if ((argc - first) % 2 != 0)
        errx(2, "give each step a number: workload alpha 300 getppid 10");
    for (;;) {
        for (int i = first; i < argc; i += 2)
            step_find(argv[i])->run(strtoull(argv[i + 1], NULL, 10));
        if (!forever)
            return 0;
    }
}
