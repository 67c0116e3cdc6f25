/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * What the agent and its eBPF program share: the unwind tables, which are one block of memory that
 * both map; each process's list of mappings; and the sample that the program writes.
 */
#pragma once

#include "common/elf/unwind_rule.h"

enum {
    UNWIND_MAX_FRAMES = 512,

    /* Rules are loaded a page at a time, for the code that is sampled. */
    UNWIND_PAGE_BITS = 12,
    UNWIND_PAGE_BYTES = 1 << UNWIND_PAGE_BITS,
    UNWIND_PAGE_SLOTS = 1 << 15,
    UNWIND_PAGE_PROBES = 4,
    UNWIND_ROWS = 1 << 19,
    UNWIND_RULES = 1 << 14,

    UNWIND_MAPPING_BITS = 6,
    UNWIND_MAPPINGS = 1 << UNWIND_MAPPING_BITS,
    UNWIND_PROCESSES = 2048,
};

/* The inode number of the host's pid namespace, which the kernel fixes. */
#define UNWIND_FIRST_PID_NAMESPACE 0xeffffffcU

struct unwind_settings {
    __u32 max_stack_bytes; /* Of the copy that a sample may bring. */
    __u32 pid_namespace;   /* The inode number of the agent's. */
};

/* From this offset in its page up to the next row's. */
struct unwind_row {
    __u16 offset, rule;
};

struct unwind_page {
    __u64 key; /* Its file's key plus its number in the file; 0 if the slot is free. */
    __u32 first_row, row_count;
};

/*
 * `rows` is a ring: row numbers only grow, and a page is evicted by being overwritten. The kernel
 * reads without a lock. At worst, a walk that meets an eviction goes astray.
 */
struct unwind_tables {
    __u64 next_row;
    struct unwind_page pages[UNWIND_PAGE_SLOTS];
    struct unwind_row rows[UNWIND_ROWS];
    struct unwind_rule rules[UNWIND_RULES];
};

#define UNWIND_NO_FILE 0

struct unwind_mapping {
    __u64 start, end;
    __u64 origin; /* The address at which the file's first byte would be. */
    __u64 file;   /* Its key, or UNWIND_NO_FILE for JIT code. */
};

/* The mappings that a process has been sampled in, by address. Unused ones are all zero. */
struct unwind_process {
    __u64 stamp;   /* Changes with an exec or a reused pid, which makes the rest void. */
    __u64 version; /* Another for each list that the agent stores, of any process. */
    struct unwind_mapping mappings[UNWIND_MAPPINGS];
};

/*
 * The raw data of a sample. A call chain in perf's form follows. If the result is UNWIND_NO_TABLE,
 * then come the struct unwind_state of its last frame and the stack from there, for the agent, and
 * last the user chain by frame pointer.
 */
struct unwind_sample {
    __u64 period, data_address, stamp;
    __u64 cgroup_id; /* In cgroup2. */
    __u16 chain_length;
    __u8 result;
    __u8 is_skipped; /* It has no chain, as the agent has said that it leaves that cgroup out. */
    __u32 stack_bytes;
};

UNWIND_INLINE __u64 unwind_page_slot(__u64 key, __u32 probe)
{
    return ((key * 0x9e3779b97f4a7c15ULL >> 40) + probe) & (UNWIND_PAGE_SLOTS - 1);
}

UNWIND_INLINE __u32 unwind_page_age(const struct unwind_tables *tables,
                                    const struct unwind_page *page)
{
    return (__u32)tables->next_row - page->first_row;
}

/* The number of the rule at an offset in a file, or -1 if its page is not loaded. */
UNWIND_INLINE int unwind_tables_find(const struct unwind_tables *tables, __u64 file, __u64 offset)
{
    const __u64 key = file + (offset >> UNWIND_PAGE_BITS);
    __u32 row = 0, count = 0;
    for (__u32 probe = 0; probe < UNWIND_PAGE_PROBES; probe++) {
        const struct unwind_page *page = &tables->pages[unwind_page_slot(key, probe)];
        if (page->key == key && unwind_page_age(tables, page) <= UNWIND_ROWS) {
            row = page->first_row;
            count = page->row_count;
            break;
        }
    }
    if (count == 0)
        return -1;
    /* A binary search with no branch but its end, of which the verifier must try every path. */
    const __s64 wanted = (__s64)(offset & (UNWIND_PAGE_BYTES - 1));
    for (int step = 0; step < UNWIND_PAGE_BITS && count > 1; step++) {
        const __u32 half = count / 2;
        __s64 lead = tables->rows[(row + half) & (UNWIND_ROWS - 1)].offset - wanted - 1;
        __asm__("" : "+r"(lead));
        row += half & (__u32)(lead >> 63);
        count -= half;
    }
    return tables->rows[row & (UNWIND_ROWS - 1)].rule & (UNWIND_RULES - 1);
}
