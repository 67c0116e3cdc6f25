/*
 * Keeps the CPUs' clocks from firing in step. An interrupt holds up the thread that it samples, and
 * so any that waits for it on another CPU. A clock there that always fired the same time later
 * would find that one idle, or busy, far too often. With periods that differ slightly, they drift.
 * Pure.
 */
#pragma once

#include <stdint.h>

/* Within 0.1% of the period. Over an even number of CPUs the mean is the period. */
uint64_t clock_skew_period_ns(uint64_t period_ns, unsigned cpu_row);
