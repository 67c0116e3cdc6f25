/*
 * Walks user stacks from copies of their memory: perf's, and those that the eBPF program sends when
 * it lacks a table. Each walk loads what the program needs to do the next one itself.
 */
#pragma once

#include "common/capture/maps.h"
#include "common/capture/unwind_shared.h"
#include "common/profile/stack_table.h"

/* The eBPF program's maps. */
struct unwind_peer {
    struct unwind_tables *tables;
    bool (*load)(struct unwind_peer *peer, uint32_t pid, struct unwind_process *process);
    /* NULL removes the process. */
    void (*store)(struct unwind_peer *peer, uint32_t pid, const struct unwind_process *process);
    /* Whether to leave out the stacks of samples in this cgroup2. */
    void (*skip)(struct unwind_peer *peer, uint64_t cgroup_id, bool is_skipped);
};

struct unwinder;

/* Borrows the binaries. */
struct unwinder *unwinder_new(struct binaries *binaries);
/* Accepts NULL. */
void unwinder_free(struct unwinder *unwinder);
DEFINE_AUTO(unwinder)

/* Borrows it. Call before the first walk. */
void unwinder_set_peer(struct unwinder *unwinder, struct unwind_peer *peer);

/* The sample_regs_user that a walk needs, on x86-64. */
uint64_t unwinder_register_mask(void);

/*
 * Each makes the sample's chain the whole stack, in memory that lasts until the next call, and says
 * how far it goes. The first takes a sample of x86-64 with user registers and stack; the second one
 * whose raw data is a struct unwind_sample, from which it also takes the period.
 */
enum stack_root unwinder_walk_copy(struct unwinder *unwinder, const struct perf_event_attr *attr,
                                   struct record *record, const struct maps *maps);
enum stack_root unwinder_finish_walk(struct unwinder *unwinder, struct record *record,
                                     const struct maps *maps);

/*
 * In place of unwinder_finish_walk(), for a sample that is left out: takes only its period. If all
 * of its cgroup is, the peer stops copying those stacks, for which it would never get tables.
 */
void unwinder_skip_walk(struct unwinder *unwinder, struct record *record, bool skips_cgroup);

/* Tells of a new mapping, which may have taken the place of one that the peer knows. */
void unwinder_note_mapping(struct unwinder *unwinder, uint32_t pid,
                           const struct record_mmap *mapping, const struct binary *binary);
