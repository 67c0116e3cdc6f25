/* Clocks, and times and durations as people write them. Times are nanoseconds since 1970 UTC. */
#pragma once

#include "common/base/error.h"

#include <pthread.h>
#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)
#define NS_PER_MINUTE (60 * NS_PER_SECOND)
#define NS_PER_HOUR (60 * NS_PER_MINUTE)
#define NS_PER_DAY (24 * NS_PER_HOUR)

/* The latest time that anything carries; it fits a signed column. */
#define TIME_MAX_NS ((uint64_t)INT64_MAX)

uint64_t clock_now_ns(clockid_t clock);

/* A condition for clock_wait_until(). */
void clock_cond_init(pthread_cond_t *condition);
/* Waits as pthread_cond_wait() does. False once CLOCK_MONOTONIC has reached the deadline. */
bool clock_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline_ns);

/* "500ms", "1.5h", "1h30m", "2 days". A bare number is seconds. */
bool duration_parse(const char *text, uint64_t *duration_ns, GError **error);

/*
 * "now", a time ago ("15m", "2h ago", "now-1d"), epoch seconds, or ISO 8601. A date or time with no
 * zone is in this process's zone.
 */
bool time_parse(const char *text, uint64_t now_ns, uint64_t *time_ns, GError **error);

/* Files that have no clock count from boot or from 0, and no machine is up for twenty years. */
static inline bool time_is_date(uint64_t time_ns)
{
    return time_ns > NS_PER_DAY * 365 * 20;
}

/* ISO 8601 in UTC, to the second. The caller frees the result. */
char *time_format(uint64_t time_ns);

/* Two or three digits and a unit: "250ms", "1.5s", "12m". The caller frees the result. */
char *duration_format(uint64_t duration_ns);
