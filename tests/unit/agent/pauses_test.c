#include "tests/unit/unit.h"

#include "agent/pauses.h"
#include "common/base/array.h"

/* Something happens at each tick, and is seen unless it is paused. */
TEST(weights_make_up_for_every_pause_wherever_batches_end)
{
    g_autoptr(GRand) chance = g_rand_new_with_seed(5);
    for (unsigned round = 0; round < 200; round++) {
        g_autoptr(GArray) pauses = ARRAY_NEW(struct pause);
        bool is_off[1000] = { 0 }, off = false;
        uint64_t off_ticks = 0, paused = 0, start = 0;
        double total = 0;
        for (uint64_t tick = 0; tick < 1000; tick++) {
            if (tick < 990 ? g_rand_int_range(chance, 0, 40) == 0 : off) {
                pauses_turn(pauses, tick);
                off = !off;
            }
            assert_int_equal(pauses_last(pauses), off);
            off_ticks += is_off[tick] = off;
            if (tick < 999 && (tick < start + 2 || g_rand_int_range(chance, 0, 30) != 0))
                continue;
            const uint64_t end = tick < 999 ? tick - 1 : 1000; /* A batch ends a little ago. */
            paused += pauses_within_ns(pauses, start, end);
            for (; start < end; start++)
                total += is_off[start] ? 0 : pauses_weight(pauses, start, end);
            pauses_forget(pauses, end);
        }
        assert_float_equal(total, 1000, 1e-3);
        assert_int_equal(paused, off_ticks);
        assert_int_equal(pauses->len, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weights_make_up_for_every_pause_wherever_batches_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
