#include "tests/unit/unit.h"

#include "agent/pauses.h"
#include "agent/slices.h"
#include "common/base/clock.h"

#define CYCLE_NS NS_PER_SECOND
#define FROM_NS (400 * NS_PER_MS)
#define SLICE_NS (10 * NS_PER_MS)

enum {
    PERIOD = 64,
    HIT_NS = 150,
    WORK_NS = 100, /* Between two hits. */
    SAMPLE_GAP_NS = PERIOD * (HIT_NS + WORK_NS),
};

static void add_samples(struct batch *batch, uint32_t event, uint64_t from_ns, uint64_t count)
{
    for (uint64_t i = 1; i <= count; i++) {
        const struct sample sample = { .time_ns = from_ns + i * SAMPLE_GAP_NS,
                                       .period = PERIOD,
                                       .event = event };
        g_array_append_val(batch->samples, sample);
    }
}

static void add_thread(struct batch *batch, const char *comm, uint64_t run_ns)
{
    g_array_append_vals(batch->threads, &(struct batch_thread){ .comm = comm, .run_ns = run_ns },
                        1);
}

/* Scales event 0 for a cycle with one slice, and returns the sum of all periods. */
static double scaled_total(struct batch *batch, uint64_t run_ns, uint64_t passes_ns)
{
    add_thread(batch, "server", run_ns);
    g_autoptr(GArray) passes = ARRAY_NEW(struct pass_cost);
    g_array_append_vals(
        passes, &(struct pass_cost){ .time_ns = FROM_NS + SLICE_NS, .cost_ns = passes_ns }, 1);
    g_autoptr(GArray) pauses = ARRAY_NEW(struct pause);
    pauses_begin(pauses, 0);
    pauses_end(pauses, FROM_NS, CYCLE_NS, SLICE_NS);
    pauses_begin(pauses, FROM_NS + SLICE_NS);
    const struct sliced_event events[] = { { .is_included = true, .hit_ns = HIT_NS }, { 0 } };
    slices_scale(
        batch, &(struct slicing){
                   .events = events, .pauses = pauses, .pass_costs = passes, .end_ns = CYCLE_NS });
    double total = 0;
    ARRAY_FOREACH (const struct sample, sample, batch->samples)
        total += (double)sample->period;
    return total;
}

TEST(a_loop_that_tracing_slows_counts_at_its_speed_in_the_pauses)
{
    AUTO(batch) batch = batch_new(NULL);
    add_samples(batch, 0, FROM_NS, SLICE_NS / SAMPLE_GAP_NS);
    const double truth =
        (double)SLICE_NS / (HIT_NS + WORK_NS) + (double)(CYCLE_NS - SLICE_NS) / WORK_NS;
    assert_float_equal(scaled_total(batch, 0, 0) / truth, 1, 0.01);
}

TEST(a_load_that_mostly_rests_counts_at_its_speed_in_the_slice)
{
    AUTO(batch) batch = batch_new(NULL);
    for (uint64_t ms = 0; ms < SLICE_NS / NS_PER_MS; ms++)
        add_samples(batch, 0, FROM_NS + ms * NS_PER_MS, 10);
    assert_float_equal(scaled_total(batch, 0, 0) / (1000 * 10 * PERIOD), 1, 0.02);
}

/* Tracing fills its rests, so in the slice it looks like the loop. */
TEST(a_load_that_keeps_up_is_not_taken_for_a_loop)
{
    AUTO(batch) batch = batch_new(NULL);
    add_samples(batch, 0, FROM_NS, SLICE_NS / SAMPLE_GAP_NS);
    const double hits = (double)CYCLE_NS / (HIT_NS + WORK_NS);
    add_thread(batch, "server", (uint64_t)hits * WORK_NS);
    add_thread(batch, COMM_OTHERS, CYCLE_NS);
    /* A namesake is busy too, with something else. */
    assert_float_equal(scaled_total(batch, CYCLE_NS, 0) / hits, 1.15, 0.2);
}

TEST(brief_threads_are_as_busy_as_the_nameless_ones_of_their_cgroup)
{
    AUTO(batch) batch = batch_new(NULL);
    add_samples(batch, 0, FROM_NS, SLICE_NS / SAMPLE_GAP_NS);
    add_samples(batch, 0, FROM_NS + SLICE_NS, 1); /* This is no second slice. */
    add_thread(batch, "cc", SLICE_NS);
    add_thread(batch, COMM_OTHERS, CYCLE_NS - SLICE_NS);
    assert_float_equal(scaled_total(batch, 0, 0) / ((double)CYCLE_NS / WORK_NS), 1, 0.02);
}

TEST(a_pool_counts_as_one_loop_for_each_cpu_that_it_fills)
{
    for (uint32_t cpus = 1; cpus <= 2; cpus++) {
        AUTO(batch) batch = batch_new(NULL);
        add_samples(batch, 0, FROM_NS, SLICE_NS / SAMPLE_GAP_NS);
        const unsigned count = batch->samples->len;
        for (unsigned i = 0; i < count * (cpus - 1); i++) {
            struct sample sample = *ARRAY_AT(struct sample, batch->samples, i);
            sample.cpu = sample.thread = 1;
            g_array_append_val(batch->samples, sample);
        }
        for (unsigned i = 0; i < 10; i++)
            add_thread(batch, "server", CYCLE_NS / 10);
        /* On two CPUs it is idle for half the time, and so loses half of what tracing takes. */
        const double lost = (double)HIT_NS / (HIT_NS + WORK_NS) / cpus;
        const double hits = cpus * (double)CYCLE_NS / (HIT_NS + WORK_NS) / (1 - lost);
        assert_float_equal(scaled_total(batch, 0, 0) / hits, 1, 0.01);
    }
}

TEST(a_busy_thread_that_other_calls_slow_counts_at_its_speed_in_the_pauses)
{
    AUTO(batch) batch = batch_new(NULL);
    for (uint64_t ms = 0; ms < SLICE_NS / NS_PER_MS; ms++)
        add_samples(batch, 0, FROM_NS + ms * NS_PER_MS, 1);
    /* Passes take half its time, so in the pauses it has two samples' worth each millisecond. */
    assert_float_equal(scaled_total(batch, CYCLE_NS, SLICE_NS / 2) / (1990 * PERIOD), 1, 0.03);
}

TEST(other_events_and_hits_from_the_edge_of_a_pause_count_once)
{
    AUTO(batch) batch = batch_new(NULL);
    add_samples(batch, 0, FROM_NS - NS_PER_MS, 5);
    add_samples(batch, 1, FROM_NS, 5);
    add_samples(batch, 0, FROM_NS + SLICE_NS, 5);
    assert_int_equal(scaled_total(batch, 0, 0), 15 * PERIOD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loop_that_tracing_slows_counts_at_its_speed_in_the_pauses),
        cmocka_unit_test(a_load_that_mostly_rests_counts_at_its_speed_in_the_slice),
        cmocka_unit_test(a_load_that_keeps_up_is_not_taken_for_a_loop),
        cmocka_unit_test(brief_threads_are_as_busy_as_the_nameless_ones_of_their_cgroup),
        cmocka_unit_test(a_pool_counts_as_one_loop_for_each_cpu_that_it_fills),
        cmocka_unit_test(a_busy_thread_that_other_calls_slow_counts_at_its_speed_in_the_pauses),
        cmocka_unit_test(other_events_and_hits_from_the_edge_of_a_pause_count_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
