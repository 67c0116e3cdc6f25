/*
 * The processes and threads of a host, as records in time order tell of them. One that was there
 * before is read from /proc when it first matters, so those that never run cost nothing.
 */
#pragma once

#include "common/capture/maps.h"

enum {
    COMM_BYTES = 64, /* Kernel threads have longer names than the 15 bytes of others. */
};

struct process {
    uint32_t pid;
    uint32_t threads; /* In the table, exited or not. */
    struct maps *maps;
    uint32_t maps_epoch;    /* The maps are whole if this is the table's epoch. */
    uint64_t checked_ns;    /* When it was last read for want of records. */
    bool had_stray_address; /* One that its maps lacked even then. */
};

struct thread {
    uint32_t tid;
    struct process *process;
    char comm[COMM_BYTES];
    struct namespaces namespaces;
    char *cgroup; /* From /proc, a GRefString; or NULL. */

    /* For whoever builds batches. `batch` is reset to 0 whenever the fields above change. */
    struct {
        uint64_t batch, cgroup_id, expires_ns;
        uint32_t row;
    } cached;

    /* Private. */
    uint32_t epoch;
    uint64_t seen_ns;
    bool has_exited;
};

struct tasks;

/* Both are borrowed. proc_dir may be NULL. */
struct tasks *tasks_new(const char *proc_dir, struct binaries *binaries);
/* Accepts NULL. */
void tasks_free(struct tasks *tasks);
DEFINE_AUTO(tasks)

/* The record's thread, added if need be. It lasts until the next apply or prune. */
struct thread *tasks_thread(struct tasks *tasks, const struct record *record);
bool tasks_has_thread(const struct tasks *tasks, uint32_t pid, uint32_t tid);

/* Follows a FORK, EXIT, COMM or NAMESPACES record, and ignores any other. */
void tasks_apply(struct tasks *tasks, const struct record *record);

const struct maps *tasks_maps(struct tasks *tasks, struct thread *thread);

/* Copies the path. NULL leaves what is known. */
void thread_set_cgroup(struct thread *thread, const char *cgroup);

/* Distrusts what records told: each task is read from /proc again when it next matters. */
void tasks_resync(struct tasks *tasks);

/*
 * For while there are no records: reads a thread and its maps again if they lack the address at
 * which it runs (0 if unknown), as after an exec, and now and then in any case. That takes at most
 * 0.1% of a CPU. True if it did.
 */
bool tasks_recheck(struct tasks *tasks, struct thread *thread, uint64_t address, uint64_t now_ns);

/* Forgets threads a while after their exit, and long idle ones that /proc can tell of again. */
void tasks_prune(struct tasks *tasks, uint64_t now_ns);
