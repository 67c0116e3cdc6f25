#include "tests/unit/unit.h"

#include "agent/pauses.h"
#include "agent/ration.h"
#include "common/base/array.h"
#include "common/base/clock.h"

#include <math.h>

enum {
    TICKS = 6000000, /* Milliseconds. */
    BATCH_TICKS = 10000,
};

/* Rations a load that takes half a CPU in bursts. Returns its scaled total over its true one. */
static double estimate_bursts(uint64_t burst_ticks, uint64_t every_ticks)
{
    g_autoptr(GArray) pauses = ARRAY_NEW(struct pause);
    g_autoptr(GArray) seen = ARRAY_NEW(uint64_t);
    struct ration ration = { .share = 0.006 };
    ration_limit(&ration, 0.5, INFINITY);
    double estimate = 0, truth = 0, spent_ns = 0;
    uint64_t paused_ns = 0, recorded_ns = 0;
    for (uint64_t tick = 0; tick < TICKS; tick++) {
        const uint64_t now_ns = tick * NS_PER_MS, end_ns = now_ns + NS_PER_MS;
        if (ration.is_paused && !pauses_last(pauses))
            pauses_begin(pauses, now_ns);
        else if (!ration.is_paused && pauses_last(pauses))
            pauses_end(pauses, now_ns, ration.cycle_ns, ration.slice_ns);
        const bool is_busy = tick % every_ticks < burst_ticks;
        const double cost_ns = is_busy && !ration.is_paused ? 0.5 * NS_PER_MS : 0;
        truth += is_busy;
        spent_ns += cost_ns;
        paused_ns += ration.is_paused ? NS_PER_MS : 0;
        if (cost_ns > 0)
            g_array_append_val(seen, now_ns);
        ration_charge(&ration, NS_PER_MS, cost_ns, cost_ns);
        if ((tick + 1) % BATCH_TICKS != 0)
            continue;
        ARRAY_FOREACH (const uint64_t, time_ns, seen)
            estimate += pauses_run_at(pauses, *time_ns).weight;
        g_array_set_size(seen, 0);
        recorded_ns += pauses_within_ns(pauses, end_ns - BATCH_TICKS * NS_PER_MS, end_ns);
        pauses_forget(pauses, end_ns);
        assert_in_range(pauses->len, 0, 2);
    }
    assert_int_equal(recorded_ns, paused_ns);
    assert_true(spent_ns < 1.01 * ration.share * TICKS * NS_PER_MS);
    return estimate / truth;
}

TEST(scaled_totals_are_right_however_a_load_comes_and_goes)
{
    g_random_set_seed(5);
    assert_float_equal(estimate_bursts(1, 1), 1, 0.01);
    assert_float_equal(estimate_bursts(10, 100), 1, 0.1);
    assert_float_equal(estimate_bursts(150, 700), 1, 0.1);
    assert_float_equal(estimate_bursts(300, 1000), 1, 0.1);
    assert_float_equal(estimate_bursts(600, 3000), 1, 0.1);
}

/* Returns how many of the milliseconds it ran freely. */
static unsigned run_ration(struct ration *ration, unsigned ms, double pace, double turning_ns)
{
    unsigned free_ms = 0;
    for (bool was_paused = ration->is_paused; ms--;) {
        const double kernel_ns = ration->is_paused ? 0 : pace * NS_PER_MS;
        const double cost_ns = kernel_ns + (was_paused != ration->is_paused ? turning_ns : 0);
        was_paused = ration->is_paused;
        free_ms += !ration->is_paused && ration->cycle_ns == 0;
        ration_charge(ration, NS_PER_MS, cost_ns, kernel_ns);
    }
    return free_ms;
}

TEST(a_source_runs_freely_once_its_storm_is_over_and_not_before)
{
    g_random_set_seed(5);
    for (double turning_ns = 1e5; turning_ns < 1e8; turning_ns *= 3) {
        struct ration ration = { .share = 0.006 };
        ration_limit(&ration, 1, INFINITY);
        assert_int_equal(run_ration(&ration, 300000, 0.05, turning_ns), 0);
        run_ration(&ration, 300000, 0.001, turning_ns);
        assert_int_equal(run_ration(&ration, 10000, 0.001, turning_ns), 10000);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scaled_totals_are_right_however_a_load_comes_and_goes),
        cmocka_unit_test(a_source_runs_freely_once_its_storm_is_over_and_not_before),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
