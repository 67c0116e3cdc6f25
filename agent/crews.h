/*
 * How busy the threads of a slice are between slices. Slices find only a few of a large pool, or of
 * a stream of brief threads, so those stand for their crew: all of one name in one cgroup. Pure.
 */
#pragma once

#include "agent/pauses.h"
#include "common/base/cleanup.h"
#include "common/profile/batch.h"

struct crews;

/* The batch is borrowed, and has its threads' run times. */
struct crews *crews_new(const struct batch *batch, uint64_t batch_ns);
void crews_free(struct crews *crews);
DEFINE_AUTO(crews)

/* First give it every sample, in order of time. They show for how long each crew was active. */
void crews_note(struct crews *crews, const struct sample *sample, struct run run);

/* Then, for each slice, its samples in order of CPU. */
void crews_begin_slice(struct crews *crews, struct sample **samples, unsigned count);
/* The share of one CPU that the crews of its samples take while active; 0 if that is unknown. */
double crews_share_of_cpu(struct crews *crews, struct sample **samples, unsigned count);
