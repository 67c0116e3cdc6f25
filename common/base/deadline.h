/* Bounds a call into a library that may never return from it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Runs `work` on a thread of its own. False if it has not returned in time: it then goes on, so
 * the caller must not free what it uses.
 */
bool deadline_run(void (*work)(void *context), void *context, uint64_t patience_ns);
/* The same, but it waits that long again for as long as `waits_on(waiter)`, if that is not NULL. */
bool deadline_run_while(void (*work)(void *context), void *context, uint64_t patience_ns,
                        bool (*waits_on)(void *waiter), void *waiter);
