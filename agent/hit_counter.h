/* Counts one kind of thing that the kernel does, on each CPU of the host. It needs no eBPF. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct hit_counter;

/* For perf's event of this type and config, in steps of so many hits. It starts off. */
struct hit_counter *hit_counter_new(uint32_t type, uint64_t config, uint64_t step);
/*
 * For the mappings of data that are made or changed. A step is one, or more for one of a file, as
 * its name is longer.
 */
struct hit_counter *hit_counter_new_mappings(void);
/* Accepts NULL. */
void hit_counter_free(struct hit_counter *counter);

/* False if the kernel will not count it. Off, it holds nothing open in the kernel. */
bool hit_counter_enable(struct hit_counter *counter, bool enabled);

/* Up to a step is missing until it is turned off. This makes no system call. */
uint64_t hit_counter_total(const struct hit_counter *counter, unsigned cpu);

/* Polls readable once whenever a CPU has had 1,024 more steps; or -1. */
int hit_counter_alarm_fd(const struct hit_counter *counter);
