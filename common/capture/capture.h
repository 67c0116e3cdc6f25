/*
 * The pipeline from raw perf records to batches: it orders records, follows processes and cgroups,
 * and names each sample's thread, container and frames. Not thread-safe.
 *
 * A live caller repeats: note the time, push everything in the side-band rings and then in the
 * sample rings, and flush up to a little before the time noted.
 *
 * What only a living process can tell (its files, its namespaces, its cgroup's path) is read during
 * the push of its record, not at the flush. So give side-band rings a wakeup on every record
 * (watermark = 1, wakeup_watermark = 1) and push as soon as they are readable; a pause of a few
 * milliseconds between rounds is enough to bound the cost. Side-band events should set mmap, mmap2,
 * comm, comm_exec, task and sample_id_all with PERF_SAMPLE_TID | PERF_SAMPLE_TIME, and where the
 * kernel allows it namespaces, cgroup and PERF_SAMPLE_CGROUP. Leave build_id off: it takes the
 * place of the inode number, which is how a file that is already open is recognised.
 */
#pragma once

#include "common/base/cursor.h"
#include "common/capture/cgroups.h"
#include "common/capture/symbol_files.h"
#include "common/capture/trace_format.h"
#include "common/capture/unwinder.h"
#include "common/profile/batch.h"

#include <linux/perf_event.h>

/* For a ring that several sources share; all must set PERF_SAMPLE_IDENTIFIER. */
#define CAPTURE_SOURCE_BY_ID UINT32_MAX

struct capture;
struct kernel_namer;

struct capture_options {
    /* "/proc". NULL if the records are not this machine's present: nothing is then read from it. */
    const char *proc_dir;
    /* "/", below which runtimes' files name containers. Copied. NULL reads none. */
    const char *host_root;
    /* Borrowed; outlives the capture. NULL knows cgroups only from records. */
    struct cgroups *cgroups;
    /* NULL-terminated globs, copied; see cgroup_scope_contains(). NULL or empty keeps all. */
    const char *const *scope;
    /* Borrowed. NULL reads kallsyms below proc_dir, which tracepoints' fields need. */
    struct kernel_namer *kernel_namer;
    /* If set, a sample must also be in these cgroups, and in these containers. Borrowed. */
    const char *const *only_cgroups, *const *only_cids;
    bool skip_idle; /* Leave out the samples of pid 0. */

    /* For the records of a file, which go through capture_replay(). Both are borrowed. */
    struct symbol_files *files;
    struct stack_table *stacks; /* Where to build stacks, or NULL. */
    bool is_swapped;            /* They are in the other byte order. */
};

/* Since the capture began. None of these is in any batch. */
struct capture_counts {
    uint64_t outside_scope; /* Samples. */
    uint64_t idle;          /* Samples. */
    uint64_t malformed;     /* Records of any type. */
};

struct sample_sum {
    uint64_t samples, period;
};

struct capture *capture_new(const struct capture_options *options);
/* Accepts NULL. */
void capture_free(struct capture *capture);
DEFINE_AUTO(capture)

/* Returns the event's row in every batch, counting from 0. Strings are copied. */
uint32_t capture_add_event(struct capture *capture, const struct batch_event *event);

/*
 * A layout of records, and the event they belong to: EVENT_NONE for side-band. Returns its id.
 * May read the kernel's symbols, which is slow: call it before the events are enabled.
 */
uint32_t capture_add_source(struct capture *capture, const struct perf_event_attr *attr,
                            uint32_t event);

/* Turns the source's PERF_SAMPLE_RAW into each sample's `trace`. Takes the format, or NULL. */
void capture_set_trace_format(struct capture *capture, uint32_t source,
                              struct trace_format *format);

/* Whose records these are, as `uname -m` says. Only x86-64's copied stacks are unwound. */
void capture_set_machine(struct capture *capture, const char *machine);

/* Says that the source's samples are the eBPF unwinder's. The peer outlives every flush. */
void capture_set_unwinder(struct capture *capture, uint32_t source, struct unwind_peer *peer);

/*
 * The source's samples from this time on each stand for this period, whatever they say. With 0 they
 * stand for what they say, or for what capture_set_own_period() has said.
 */
void capture_set_period(struct capture *capture, uint32_t source, uint64_t period,
                        uint64_t from_ns);

/*
 * Says that the source's event samples context switches and that PERF_RECORD_SWITCH comes with it.
 * A sample is then kept only if its thread blocked, and its period becomes the time until it ran
 * again.
 */
void capture_set_off_cpu(struct capture *capture, uint32_t source);
/* Adds the time so far of the waits that are still open. Unless they end, the rest comes later. */
void capture_count_waits(struct capture *capture, uint64_t now_ns, bool they_end);
/* Adds time that the thread of this row was blocked unseen, under the stack most likely to fit. */
void capture_add_unseen_wait(struct capture *capture, uint32_t event, uint32_t row,
                             uint64_t length_ns, uint64_t now_ns);

/* A thread that something other than a record tells of. */
struct thread_sighting {
    uint32_t pid, tid;
    uint64_t cgroup_id, time_ns;
    const char *comm; /* For one that no record has named. */
};

/* Its row in the open batch's threads, added if need be; ID_NONE if it is outside the scope. */
uint32_t capture_thread_row(struct capture *capture, const struct thread_sighting *sighting);
/* Whether a record or a row has told of this thread. */
bool capture_knows_thread(const struct capture *capture, uint32_t pid, uint32_t tid);
bool capture_knows_cgroup(struct capture *capture, uint64_t id);

/* Says that a kernel id (PERF_EVENT_IOC_ID) is this source's. For CAPTURE_SOURCE_BY_ID. */
void capture_add_id(struct capture *capture, uint32_t source, uint64_t id);
/* For an event with a fixed period that is not its source's, and without PERF_SAMPLE_PERIOD. */
void capture_set_own_period(struct capture *capture, uint64_t id, uint32_t period);
/* For an event that is closed. Its records are still taken until a flush reaches this time. */
void capture_retire_id(struct capture *capture, uint64_t id, uint64_t now_ns);

/* How many samples have been pushed for the source since the last call. */
uint64_t capture_take_pushed(struct capture *capture, uint32_t source);

/* Takes one whole record, header included, at any alignment. What must wait is copied. */
void capture_push(struct capture *capture, uint32_t source, const void *record, size_t size_bytes);

/*
 * Moves the records up to this time, by the records' clock, into the open batch. UINT64_MAX moves
 * all. A record that comes later with an earlier time is still kept.
 */
void capture_flush(struct capture *capture, uint64_t until_ns);

/*
 * A file's records come much faster than batches are taken, so they move in steps: after each call
 * of the next three, call capture_fill_batch() until it is false. Lasting bytes are not copied.
 */
void capture_replay(struct capture *capture, uint32_t source, struct cursor record,
                    bool is_lasting);
/* Every ring has been read once more, so nothing older than the previous round can follow. */
void capture_end_round(struct capture *capture);
void capture_release_all(struct capture *capture);
/* Moves released records into the open batch. True if it stopped because the batch is full. */
bool capture_fill_batch(struct capture *capture);

/* Learns running processes afresh from now on. Call it after side-band records were lost. */
void capture_resync(struct capture *capture);
/* Says whether side-band records are being left out, so that samples must show what has changed. */
void capture_set_doubtful(struct capture *capture, bool is_doubtful);

/* The batch being filled. */
struct batch *capture_open_batch(const struct capture *capture);

/*
 * Ends the open batch and returns it; the caller frees it. Its stack table may be shared with the
 * next batch, so pack it on this thread.
 *
 * Filled in are events, containers, threads, samples, record counts, throttles, and the losses that
 * LOST and LOST_SAMPLES records told of, per event and in `stats`. A caller that reads
 * PERF_FORMAT_LOST replaces lost.records and lost_sideband. Sample times are the records' plus
 * clock_offset_ns. header.start_ns and end_ns are the first and last of them, or 0: widen them.
 */
struct batch *capture_take_batch(struct capture *capture, int64_t clock_offset_ns);

struct capture_counts capture_counts(const struct capture *capture);
/*
 * The source's samples that were outside the scope, for each CPU below `cpu_count`. The first call
 * starts the sums, and the caller zeroes them.
 */
struct sample_sum *capture_outside_sums(struct capture *capture, uint32_t source,
                                        unsigned cpu_count);
