/* What a unit of the kernel's profiling work costs on this host. No kernel reports it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Estimates. One that could not be measured is 0. */
struct unit_costs {
    uint64_t interrupt_sample_ns; /* A sample taken by a timer or a PMU. */
    uint64_t inline_sample_ns;    /* One taken where the event happens, as at a tracepoint. */
    uint64_t stack_copy_ns;       /* More for either, if it brings a copy of the user's stack. */
    uint64_t sideband_ns;
    uint64_t frame_ns;       /* More for each frame of a sample's stack. */
    uint64_t probe_ns;       /* One run of a small eBPF program at a tracepoint. */
    uint64_t hit_ns;         /* One hit of a tracepoint or a software event that is only counted. */
    uint64_t syscall_hit_ns; /* The same for a system call, which then takes a slower path too. */
    uint64_t pass_ns, syscall_pass_ns; /* The part of those that is paid outside the scope too. */
    uint64_t mapping_ns; /* What side-band events add to a mapping of data, while it is counted. */
    uint64_t rescheduling_ns;         /* Stopping or starting one event at a context switch. */
    uint64_t trap_ns, single_step_ns; /* The parts of a probe's hit. See struct probe_kind. */
};

/* Takes about 10 ms of the calling thread's CPU time, and needs no privilege. */
struct unit_costs calibration_measure(void);

/*
 * Replaces the guesses for hits and passes with what a real tracepoint costs, if one can be opened.
 * It takes about 3 ms of CPU time, and then waits for the kernel. Call it before others are open.
 */
void calibration_measure_tracepoints(struct unit_costs *costs, bool counts_passes);

/* It takes about a millisecond. */
void calibration_measure_stack_copy(struct unit_costs *costs, uint32_t stack_bytes);

/* Replaces the guess for a single step. It takes under a millisecond, and needs no privilege. */
void calibration_measure_single_step(struct unit_costs *costs);

/* The time of the cheapest system call just now, which shows what probes of it cost. */
uint64_t calibration_time_call(void);
