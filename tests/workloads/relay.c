/*
 * `relay MS CPU CPU` runs two processes, one on each CPU, that take turns for so many milliseconds.
 * A turn is about 5 us of work, and the one that waits is asleep. It prints the nanoseconds that
 * they worked, which is nearly all their time outside the kernel.
 */
#include <err.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void keep_to(const char *cpu)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(strtoul(cpu, NULL, 10), &set);
    if (sched_setaffinity(0, sizeof(set), &set) != 0)
        err(1, "cannot move to CPU %s", cpu);
}

/* The total is the baton. Turns vary in length, or they would fall in step with a timer. */
static uint64_t take_turns(int from, int to, uint64_t until_ns)
{
    uint64_t worked_ns = 0;
    while (read(from, &worked_ns, sizeof(worked_ns)) > 0) {
        const uint64_t start_ns = now_ns(), turn_ns = 2500 + (uint64_t)random() % 5000;
        uint64_t end_ns = start_ns;
        while (end_ns < start_ns + turn_ns)
            end_ns = now_ns();
        /* Any longer, and another task had the CPU. */
        worked_ns += end_ns - start_ns < 100000 ? end_ns - start_ns : turn_ns;
        if (end_ns > until_ns || write(to, &worked_ns, sizeof(worked_ns)) < 0)
            break;
    }
    return worked_ns;
}

int main(int argc, char **argv)
{
    int there[2], back[2];
    if (argc < 4)
        errx(2, "give a time and two CPUs: relay 1000 0 1");
    if (pipe(there) != 0 || pipe(back) != 0 || write(back[1], &(uint64_t){ 0 }, 8) < 0)
        err(1, "cannot make a pipe");
    if (fork() == 0) {
        close(there[1]);
        keep_to(argv[3]);
        take_turns(there[0], back[1], UINT64_MAX);
        return 0;
    }
    close(back[1]);
    keep_to(argv[2]);
    const uint64_t until_ns = now_ns() + strtoull(argv[1], NULL, 10) * 1000000;
    printf("%llu\n", (unsigned long long)take_turns(back[0], there[1], until_ns));
    return 0;
}
