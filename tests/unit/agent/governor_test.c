#include "tests/unit/unit.h"

#include "agent/governor.h"
#include "common/base/array.h"

#define BUDGET 0.01
#define STEP_NS (20 * NS_PER_MS)

enum {
    RECORDS,
    CALLS,
    HITS,
    TAPS
};

/*
 * A host on which a sample costs the kernel 20 us and the agent 2, and a side-band record the agent
 * 10. Each tap's `storms` is the share of a CPU that it takes in the kernel while it runs.
 */
struct host {
    struct governor governor;
    struct spending spending;
    double asked_hz, records_hz, upkeep, drop_rate;
    double storms[TAPS];
    double owed_samples, owed_records;
    unsigned changes, turns;
    uint64_t paused_ns[TAPS];
};

static GArray *taps;

static struct tap *tap_at(unsigned index)
{
    return ARRAY_AT(struct tap, taps, index);
}

static struct host host_new(double asked_hz)
{
    g_random_set_seed(5);
    g_array_set_size(g_array_set_size(taps, 0), TAPS);
    tap_at(CALLS)->is_silent = tap_at(HITS)->is_silent = true;
    struct host host = { .asked_hz = asked_hz };
    governor_init(&host.governor, BUDGET, UINT64_MAX, taps, &host.spending);
    return host;
}

static uint64_t cost_ns(const struct spending *spending)
{
    uint64_t total_ns = spending->sampling_ns + spending->agent_ns;
    ARRAY_FOREACH (const struct tap, tap, taps)
        total_ns += tap->toll.kernel_ns;
    return total_ns;
}

static uint64_t take_whole(double *owed, double more)
{
    const uint64_t whole = (uint64_t)(*owed += more);
    *owed -= (double)whole;
    return whole;
}

static void pass_time(struct host *host, uint64_t step_ns)
{
    struct spending *spending = &host->spending;
    const double seconds = (double)step_ns / NS_PER_SECOND;
    const uint64_t samples =
        take_whole(&host->owed_samples, host->asked_hz / (double)host->governor.thinning * seconds);
    const uint64_t records = take_whole(
        &host->owed_records, tap_at(RECORDS)->ration.is_paused ? 0 : host->records_hz * seconds);
    spending->now_ns += step_ns;
    spending->samples += samples;
    spending->sampling_ns += 20000 * samples;
    spending->agent_ns +=
        2000 * samples + 10000 * records + (uint64_t)(host->upkeep * (double)step_ns);
    tap_at(RECORDS)->toll.work += 4 * records;
    for (unsigned i = 0; i < TAPS; i++) {
        if (tap_at(i)->ration.is_paused)
            host->paused_ns[i] += step_ns;
        else
            tap_at(i)->toll.kernel_ns += (uint64_t)(host->storms[i] * (double)step_ns);
    }
}

/* Runs intervals of a second, and returns the share of a CPU that they cost. */
static double run(struct host *host, unsigned seconds)
{
    struct spending *spending = &host->spending;
    const uint64_t before_ns = cost_ns(spending),
                   end_ns = spending->now_ns + seconds * NS_PER_SECOND;
    memset(host->paused_ns, 0, sizeof(host->paused_ns));
    while (spending->now_ns < end_ns) {
        const uint64_t thinning = host->governor.thinning;
        const bool was_paused = tap_at(CALLS)->ration.is_paused;
        /* Only a busy ring wakes the agent sooner than the governor asks. */
        const uint64_t ring_ns = host->asked_hz > 49 || host->records_hz ? STEP_NS : NS_PER_SECOND;
        pass_time(host, MIN(ring_ns - spending->now_ns % ring_ns,
                            governor_due_ns(&host->governor) - spending->now_ns));
        governor_watch(&host->governor, spending);
        if (spending->now_ns % NS_PER_SECOND == 0)
            governor_review(&host->governor, spending, host->drop_rate);
        host->changes += host->governor.thinning != thinning;
        host->turns += tap_at(CALLS)->ration.is_paused != was_paused;
    }
    return (double)(cost_ns(spending) - before_ns) / (double)(seconds * NS_PER_SECOND);
}

TEST(any_rate_settles_under_the_budget_and_stays)
{
    for (double hz = 1000; hz <= 1e6; hz *= 1.7) {
        struct host host = host_new(hz);
        run(&host, 12);
        host.changes = 0;
        assert_in_range(1e6 * run(&host, 300), 1e6 * BUDGET / 5, 1e6 * BUDGET);
        assert_int_equal(host.changes, 0);
    }
}

TEST(a_cost_that_thinning_cannot_save_leaves_sampling_a_fifth_of_the_budget)
{
    struct host host = host_new(1000);
    host.upkeep = 0.07;
    run(&host, 60);
    /* 0.2% pays for 29 samples a second, if each is charged the most of the agent's time. */
    assert_in_range(host.governor.thinning, 1000 / 29 / 2, 1000 / 29 * 3);
    assert_int_equal(host.paused_ns[RECORDS] + host.paused_ns[CALLS] + host.paused_ns[HITS], 0);
}

TEST(thinning_stops_where_it_has_no_more_effect)
{
    struct host host = host_new(49);
    governor_init(&host.governor, BUDGET, 49, taps, &host.spending);
    host.drop_rate = 0.9;
    run(&host, 20);
    assert_int_equal(host.governor.thinning, 49);
}

TEST(a_rate_within_the_budget_and_a_short_burst_are_left_alone)
{
    struct host host = host_new(400); /* 0.88% */
    run(&host, 100);
    host.asked_hz = 4000;
    run(&host, 1);
    host.asked_hz = 49;
    run(&host, 20);
    assert_int_equal(host.changes, 0);
}

TEST(the_asked_rate_returns_after_a_storm)
{
    struct host host = host_new(200000);
    run(&host, 5);
    assert_true(host.governor.thinning > 400);
    host.asked_hz = 100;
    run(&host, 6);
    assert_int_equal(host.governor.thinning, 1);
}

TEST(drops_thin_even_within_the_budget_and_the_return_is_slow)
{
    struct host host = host_new(100);
    host.drop_rate = 0.5;
    run(&host, 1);
    assert_int_equal(host.governor.thinning, 4);
    host.drop_rate = 0;
    run(&host, 5);
    assert_int_equal(host.governor.thinning, 4);
    run(&host, 3);
    assert_int_equal(host.governor.thinning, 1);
}

TEST(a_fork_storm_is_not_followed_past_the_budget)
{
    struct host host = host_new(49);
    host.records_hz = 20000; /* 20% */
    run(&host, 5);
    assert_true(run(&host, 100) < BUDGET);
    assert_int_equal(host.governor.thinning, 1);
    host.records_hz = 0;
    run(&host, 5);
    assert_false(tap_at(RECORDS)->ration.is_paused);
}

TEST(any_storm_of_calls_is_held_to_the_budget_and_costs_no_samples)
{
    for (double storm = 0.012; storm < 1; storm *= 1.5) {
        struct host host = host_new(49);
        host.storms[CALLS] = storm;
        run(&host, 60);
        host.turns = 0;
        assert_in_range(1e6 * run(&host, 100), 1e6 * BUDGET / 2, 1e6 * BUDGET * 0.8);
        assert_in_range(host.turns, 50, 202); /* Off and on about once a second. */
        assert_int_equal(host.changes, 0);

        host.storms[CALLS] = BUDGET / 5;
        run(&host, 3);
        run(&host, 100);
        assert_int_equal(host.paused_ns[CALLS], 0);
        assert_false(tap_at(CALLS)->ration.is_limited);
    }
}

TEST(storms_that_come_and_go_stay_within_the_budget)
{
    for (unsigned calm = 1; calm < 200; calm += 1 + calm / 3) {
        struct host host = host_new(49);
        for (unsigned round = 0; round < 50; round++) {
            host.storms[CALLS] = 0.5;
            run(&host, 2);
            host.storms[CALLS] = 0;
            run(&host, calm);
        }
        /* The credit is there from the start, and as much again can go before that is seen. */
        assert_true((double)cost_ns(&host.spending) <
                    BUDGET * (double)(host.spending.now_ns + 20 * NS_PER_SECOND));
    }
}

TEST(storms_of_every_kind_at_once_share_the_budget)
{
    struct host host = host_new(20000);
    host.records_hz = 20000;
    host.storms[CALLS] = 0.4;
    host.storms[HITS] = 0.1;
    run(&host, 60);
    host.changes = 0;
    assert_in_range(1e6 * run(&host, 300), 1e6 * BUDGET / 2, 1e6 * BUDGET);
    assert_int_equal(host.changes, 0);
    for (unsigned i = 0; i < TAPS; i++)
        assert_in_range(host.paused_ns[i], 1, 300 * NS_PER_SECOND - 100 * NS_PER_MS);
}

TEST(a_storm_of_hits_gets_the_credit_and_no_more)
{
    for (double storm = 0.02; storm < 0.6; storm *= 1.5) {
        struct host host = host_new(49);
        host.storms[HITS] = storm;
        for (unsigned seconds = 1; seconds <= 60; seconds++) {
            run(&host, 1);
            /* Ten seconds' budget, and what goes in the fifth of a second between two looks. */
            assert_true((double)cost_ns(&host.spending) <
                        (BUDGET * (seconds + 10) + storm / 5) * NS_PER_SECOND);
        }
    }
}

TEST(the_records_of_one_exec_are_not_blamed_for_a_storm_of_calls)
{
    struct host host = host_new(49);
    host.storms[CALLS] = 0.5;
    host.spending.agent_ns += 50 * NS_PER_MS;
    tap_at(RECORDS)->toll.work += 60;
    run(&host, 5);
    assert_true(host.paused_ns[CALLS] > 0);
    assert_int_equal(host.paused_ns[RECORDS], 0);
}

TEST(work_that_is_done_once_leaves_the_rate_alone)
{
    struct host host = host_new(20000);
    run(&host, 5);
    const unsigned settled = host.changes;
    host.spending.agent_ns += 200 * NS_PER_MS;
    run(&host, 10);
    assert_int_equal(host.changes, settled);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_rate_settles_under_the_budget_and_stays),
        cmocka_unit_test(a_cost_that_thinning_cannot_save_leaves_sampling_a_fifth_of_the_budget),
        cmocka_unit_test(thinning_stops_where_it_has_no_more_effect),
        cmocka_unit_test(a_rate_within_the_budget_and_a_short_burst_are_left_alone),
        cmocka_unit_test(the_asked_rate_returns_after_a_storm),
        cmocka_unit_test(drops_thin_even_within_the_budget_and_the_return_is_slow),
        cmocka_unit_test(a_fork_storm_is_not_followed_past_the_budget),
        cmocka_unit_test(any_storm_of_calls_is_held_to_the_budget_and_costs_no_samples),
        cmocka_unit_test(storms_that_come_and_go_stay_within_the_budget),
        cmocka_unit_test(storms_of_every_kind_at_once_share_the_budget),
        cmocka_unit_test(a_storm_of_hits_gets_the_credit_and_no_more),
        cmocka_unit_test(the_records_of_one_exec_are_not_blamed_for_a_storm_of_calls),
        cmocka_unit_test(work_that_is_done_once_leaves_the_rate_alone),
    };
    g_autoptr(GArray) owned = taps = ARRAY_NEW(struct tap);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
