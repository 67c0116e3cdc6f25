/*
 * Keeps the CPUs' clocks from firing together. An interrupt holds up the thread that it samples, so
 * one that waits for that thread on another CPU would be found idle by its own, and undercounted.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Restarts these running clocks, one after another. It takes up to 10 ms. */
void clock_phases_spread(const GArray *fds, uint64_t period_ns);
