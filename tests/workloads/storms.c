/*
 * `storms KIND COUNT [CGROUP.PROCS]` does one thing so many times, and prints the nanoseconds for
 * each. The table at the end lists the kinds.
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define LABEL(name) __asm__ volatile(".globl " name "\n" name ":" ::: "memory")

static volatile long sink;
static char *page;
static int own_file, there[2], back[2];

static void pass_labels(void)
{
    LABEL("at_nop");
    __asm__ volatile("nop");
    LABEL("at_load");
    for (int i = 0; i < 1000; i++)
        sink++;
}

static void fault(void)
{
    madvise(page, 1, MADV_DONTNEED);
    *(volatile char *)page = 1;
}

static void map_memory(void)
{
    munmap(mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
}

static void map_file(void)
{
    munmap(mmap(NULL, 1, PROT_READ, MAP_PRIVATE, own_file, 0), 1);
}

static void exchange(void)
{
    char byte = 0;
    if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
        errx(1, "the child has gone");
}

/* It first joins the cgroup that has this file, if any. */
static void start_echo(const char *procs)
{
    if (pipe(there) != 0 || pipe(back) != 0)
        err(1, "cannot make a pipe");
    if (fork() != 0) {
        close(back[1]);
        return;
    }
    close(there[1]);
    const int fd = procs ? open(procs, O_WRONLY) : -1;
    if (procs && (fd < 0 || write(fd, "0", 1) != 1))
        err(1, "cannot write to %s", procs);
    for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;)
        continue;
    _exit(0);
}

static const struct kind {
    const char *name;
    void (*run)(void);
} kinds[] = {
    { "labels", pass_labels },  /* A call that passes two places for uprobes, and works a little. */
    { "faults", fault },        /* A minor fault. */
    { "mappings", map_memory }, /* A page that is mapped and unmapped. */
    { "files", map_file },      /* The same, of a file. */
    { "exchanges", exchange },  /* A byte to a child and back: two switches, if they share a CPU. */
};

static const struct kind *kind_find(const char *name)
{
    for (size_t i = 0; i < sizeof(kinds) / sizeof(kinds[0]); i++)
        if (strcmp(name, kinds[i].name) == 0)
            return &kinds[i];
    errx(2, "no kind is called '%s'", name);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "give a kind and a count: storms faults 1000");
    const struct kind *kind = kind_find(argv[1]);
    const long count = strtol(argv[2], NULL, 10);
    page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    own_file = open("/proc/self/exe", O_RDONLY);
    if (kind->run == exchange)
        start_echo(argv[3]);
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long i = 0; i < count; i++)
        kind->run();
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%f\n",
           (1e9 * (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec)) /
               (double)count);
    return 0;
}
