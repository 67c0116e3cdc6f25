/* Pairs the sample that a thread leaves as it blocks with the record of its running again. */
#pragma once

#include "common/capture/record.h"
#include "common/profile/batch.h"

struct waits;

/* The sample has the wait's end as its time, and its length in its period. The record has no bytes.
 */
typedef void wait_sink(void *context, const struct record *beginning, struct sample sample);

struct waits *waits_new(void);
/* Accepts NULL. */
void waits_free(struct waits *waits);
DEFINE_AUTO(waits)

/* The sample's period is how many context switches it stands for. */
void waits_begin(struct waits *waits, const struct record *record, const struct sample *sample);

/* Follows a SWITCH, SWITCH_CPU_WIDE or EXIT record, and ignores any other. */
void waits_follow(struct waits *waits, const struct record *record, wait_sink *sink, void *context);

/* Gives the sink each open wait up to now. Unless they end, they go on from now. */
void waits_count_all(struct waits *waits, uint64_t now_ns, bool they_end, wait_sink *sink,
                     void *context);

/* Where the thread has lately waited longest, as far as was seen; or an empty stack. */
uint32_t waits_likely_stack(const struct waits *waits, uint32_t pid, uint32_t tid);

/* Copies the stacks of the open and the remembered waits to another table. */
void waits_move_stacks(struct waits *waits, const struct stack_table *from, struct stack_table *to);
