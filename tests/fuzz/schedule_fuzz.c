/* A schedule's JSON, with its cron expression and its sweep's plan. */
#include "tests/fuzz/fuzz.h"

#include "collector/sweep/timetable.h"
#include "common/base/clock.h"

#define NOW_NS (1790000000 * NS_PER_SECOND)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    g_autoptr(json_t) document = json_loadb((const char *)data, size_bytes, 0, NULL);
    if (!json_is_object(document))
        return 0;
    plan_free(plan_parse(document, NULL));
    AUTO(timetable) timetable = timetable_parse("nightly", document, NULL);
    if (!timetable)
        return 0;
    const uint64_t due_ns = timetable_next(timetable, NOW_NS, NOW_NS);
    g_assert(due_ns > NOW_NS);
    g_assert(timetable_delay(timetable, "nightly", due_ns) <= timetable->jitter_ns);
    return 0;
}
