#include "agent/governor.h"

#include "common/base/array.h"

#include <math.h>

#define BURST_NS (10.0 * NS_PER_SECOND) /* The credit holds this long's budget. */
#define MIN_WINDOW_NS (100 * NS_PER_MS)
/* While a tap is turned off and on, only a window of several turns shows the mean cost. */
#define MIN_RATIONED_WINDOW_NS (5 * NS_PER_SECOND)
#define SHARING_WINDOW_NS (500 * NS_PER_MS)
/* In this time a storm that takes half a CPU spends the credit of a 1% budget. */
#define LOOK_NS (200.0 * NS_PER_MS)
#define MIN_LOOK_NS (10.0 * NS_PER_MS)
#define TARGET 0.7 /* Of the budget. The estimates may be low. */
/* Of the budget: what sampling keeps whatever else costs, as do the limited taps together. */
#define MIN_ROOM 0.2
#define MAX_DROP_RATE 0.05
#define MAX_THINNING 10000000

enum {
    MAX_AGENT_SAMPLE_NS = 50000, /* Any more is start-up or bookkeeping, which no thinning saves. */
    MAX_STEP = 8,                /* Of a return to a higher rate, and of thinning for drops. */
    CAUTIOUS_INTERVALS = 6,
};

/* Shares of a CPU, over a window. */
struct load {
    double elapsed_ns;
    double sampling, taps, other;
    double kernel_sampling;
};

/* Also sets each tap's. */
static struct load load_since(struct governor *governor, enum mark mark, const struct spending *now)
{
    const struct spending *then = &governor->marks[mark];
    const double samples = (double)(now->samples - then->samples);
    double work = samples, agent_ns = (double)(now->agent_ns - then->agent_ns);
    ARRAY_FOREACH (const struct tap, tap, governor->taps) {
        work += (double)(tap->toll.work - tap->marks[mark].work);
        agent_ns = fmax(agent_ns - (double)(tap->toll.agent_ns - tap->marks[mark].agent_ns), 0);
    }
    const double each_ns = fmin(agent_ns / fmax(work, 1), MAX_AGENT_SAMPLE_NS);

    struct load load = { .elapsed_ns = fmax((double)(now->now_ns - then->now_ns), 1) };
    load.kernel_sampling = (double)(now->sampling_ns - then->sampling_ns) / load.elapsed_ns;
    load.sampling = load.kernel_sampling + each_ns * samples / load.elapsed_ns;
    load.other = (agent_ns - each_ns * work) / load.elapsed_ns;
    ARRAY_FOREACH (struct tap, tap, governor->taps) {
        const struct toll *toll = &tap->toll, *old = &tap->marks[mark];
        tap->load = ((double)(toll->kernel_ns - old->kernel_ns + toll->agent_ns - old->agent_ns) +
                     each_ns * (double)(toll->work - old->work)) /
                    load.elapsed_ns;
        tap->kernel_load = (double)(toll->kernel_ns - old->kernel_ns) / load.elapsed_ns;
        load.taps += tap->load;
    }
    return load;
}

static double total_of(const struct load *load)
{
    return load->sampling + load->taps + load->other;
}

static void set_mark(struct governor *governor, enum mark mark, const struct spending *now)
{
    governor->marks[mark] = *now;
    ARRAY_FOREACH (struct tap, tap, governor->taps)
        tap->marks[mark] = tap->toll;
}

static unsigned count_limited(const struct governor *governor)
{
    unsigned count = 0;
    ARRAY_FOREACH (const struct tap, tap, governor->taps)
        count += tap->ration.is_limited;
    return count;
}

/*
 * What sampling and the limited taps have between them. Work that is done once, such as reading a
 * binary's symbols, must not swing the rate.
 */
static double room_to_share(const struct governor *governor, const struct load *load)
{
    double room = TARGET * governor->budget - fmin(load->other, governor->upkeep);
    ARRAY_FOREACH (const struct tap, tap, governor->taps)
        room -= tap->ration.is_limited ? 0 : tap->load;
    return room;
}

static double room_for_sampling(const struct governor *governor, const struct load *load)
{
    const double least = MIN_ROOM * governor->budget;
    return fmax(room_to_share(governor, load) - (count_limited(governor) ? least : 0), least);
}

/* The limited taps get what sampling leaves. */
static void share_out(struct governor *governor, const struct load *load)
{
    const double left =
        room_to_share(governor, load) - fmin(load->sampling, room_for_sampling(governor, load));
    const double share = fmax(left, MIN_ROOM * governor->budget) / fmax(count_limited(governor), 1);
    ARRAY_FOREACH (struct tap, tap, governor->taps)
        tap->ration.share = share;
}

/* A few records that come with work that is done once are charged for it, but are no storm. */
static bool is_slight(const struct governor *governor, const struct tap *tap)
{
    return tap->drawn_ns < governor->budget * BURST_NS / 5;
}

/* The costliest tap of those that have no limit, if they crowd out the rest. */
static struct tap *find_excess(const struct governor *governor)
{
    struct tap *costliest = NULL;
    double room = (TARGET - MIN_ROOM * (count_limited(governor) ? 2 : 1)) * governor->budget;
    ARRAY_FOREACH (struct tap, tap, governor->taps) {
        if (tap->ration.is_limited || is_slight(governor, tap))
            continue;
        room -= tap->load;
        costliest = !costliest || tap->load > costliest->load ? tap : costliest;
    }
    return room < 0 ? costliest : NULL;
}

static void limit_tap(struct governor *governor, struct tap *tap, const struct load *load)
{
    const double full_ns = governor->budget * BURST_NS;
    tap->ration.is_limited = true;
    share_out(governor, load);
    /* It has spent the credit, and up to as much again before that was seen. */
    ration_limit(&tap->ration, fmin(tap->load, 1), 2 * full_ns);
    governor->credit_ns = full_ns / 5; /* Or each of its turns would look like a new storm. */
}

static void scale_thinning(struct governor *governor, double factor, const struct spending *now)
{
    governor->thinning = (uint64_t)fmin(fmax(ceil((double)governor->thinning * factor), 1),
                                        (double)governor->max_thinning);
    set_mark(governor, MARK_CHANGE, now);
    set_mark(governor, MARK_INTERVAL, now);
    governor->was_over = false;
}

void governor_init(struct governor *governor, double budget, uint64_t max_thinning, GArray *taps,
                   const struct spending *now)
{
    *governor = (struct governor){ .budget = budget,
                                   .thinning = 1,
                                   .taps = taps,
                                   .max_thinning = MIN(max_thinning, MAX_THINNING),
                                   .credit_ns = budget * BURST_NS };
    for (enum mark mark = 0; mark < MARKS; mark++)
        set_mark(governor, mark, now);
}

static void charge_tap(const struct governor *governor, struct tap *tap, double elapsed_ns)
{
    ration_charge(&tap->ration, elapsed_ns, tap->load * elapsed_ns, tap->kernel_load * elapsed_ns);
    const double drawn_ns = tap->drawn_ns + (tap->load - MIN_ROOM * governor->budget) * elapsed_ns;
    tap->drawn_ns = fmin(fmax(drawn_ns, 0), governor->budget * BURST_NS / 2);
}

static void pay(struct governor *governor, const struct spending *now)
{
    const double full_ns = governor->budget * BURST_NS;
    const struct load step = load_since(governor, MARK_WATCH, now);
    set_mark(governor, MARK_WATCH, now);
    ARRAY_FOREACH (struct tap, tap, governor->taps)
        charge_tap(governor, tap, step.elapsed_ns);
    governor->credit_ns += (governor->budget - total_of(&step)) * step.elapsed_ns;
    /* A debt is bounded too, or one storm would keep the agent half blind for minutes. */
    governor->credit_ns = fmin(fmax(governor->credit_ns, -full_ns / 10), full_ns);
    governor->drain = total_of(&step) - governor->budget;
    /* A silent tap's cost is counted, not guessed from the agent's time, so one look is enough. */
    ARRAY_FOREACH (struct tap, tap, governor->taps) {
        if (governor->credit_ns < 0 && tap->is_silent && !tap->ration.is_limited &&
            !is_slight(governor, tap) && tap->load > governor->budget)
            limit_tap(governor, tap, &step);
    }
    if (governor->credit_ns >= full_ns) { /* What is judged starts where the spending did. */
        set_mark(governor, MARK_CHANGE, now);
        governor->was_over = false;
    }
}

/* A paused event gives few samples, so soon after a limit begins there is more to share. */
static void share_out_anew(struct governor *governor, const struct spending *now)
{
    if (now->now_ns - governor->marks[MARK_SHARING].now_ns < SHARING_WINDOW_NS)
        return;
    const struct load load = load_since(governor, MARK_SHARING, now);
    set_mark(governor, MARK_SHARING, now);
    share_out(governor, &load);
}

void governor_watch(struct governor *governor, const struct spending *now)
{
    share_out_anew(governor, now);
    pay(governor, now);
    if (now->has_backlog) /* Or the same excess would be answered again. */
        set_mark(governor, MARK_CHANGE, now);
    const struct spending *then = &governor->marks[MARK_CHANGE];
    const bool is_clear =
        now->now_ns - then->now_ns >= MIN_WINDOW_NS ||
        (double)(now->sampling_ns - then->sampling_ns) > governor->budget * BURST_NS / 2;
    if (governor->credit_ns >= 0 || !is_clear)
        return;

    const struct load load = load_since(governor, MARK_CHANGE, now);
    const bool was_over = governor->was_over;
    governor->was_over = total_of(&load) > governor->budget;
    if (!governor->was_over)
        return;
    for (struct tap *tap; (tap = find_excess(governor));)
        limit_tap(governor, tap, &load);
    double excess = load.sampling / room_for_sampling(governor, &load);
    /* The agent's time may have gone on work that is done once, so it must show twice. */
    if (excess > 1 / TARGET && (was_over || load.kernel_sampling > governor->budget)) {
        scale_thinning(governor, excess, now);
        governor->has_thinned = true;
    }
    set_mark(governor, MARK_CHANGE, now);
}

uint64_t governor_due_ns(const struct governor *governor)
{
    double wait_ns = INFINITY;
    ARRAY_FOREACH (const struct tap, tap, governor->taps) {
        if (tap->ration.is_limited)
            wait_ns = fmin(wait_ns, ration_due_in_ns(&tap->ration));
        if (tap->is_silent || tap->ration.is_limited)
            wait_ns = fmin(wait_ns, LOOK_NS);
        if (tap->is_silent && !tap->ration.is_limited && tap->load > governor->budget)
            wait_ns = fmin(wait_ns, fmax(governor->credit_ns / governor->drain, MIN_LOOK_NS));
    }
    return isinf(wait_ns) ? UINT64_MAX : governor->marks[MARK_WATCH].now_ns + (uint64_t)wait_ns;
}

void governor_review(struct governor *governor, const struct spending *now, double drop_rate)
{
    governor_watch(governor, now);
    if (now->now_ns - governor->marks[MARK_INTERVAL].now_ns <
        (count_limited(governor) ? MIN_RATIONED_WINDOW_NS : MIN_WINDOW_NS))
        return;
    const struct load load = load_since(governor, MARK_INTERVAL, now);
    governor->upkeep = fmin(load.other, governor->last_other);
    governor->last_other = load.other;
    const double use = load.sampling / room_for_sampling(governor, &load);
    set_mark(governor, MARK_INTERVAL, now);
    if (drop_rate > MAX_DROP_RATE && !governor->has_thinned) {
        governor->cautious_intervals = CAUTIOUS_INTERVALS;
        scale_thinning(governor, fmin(2 / (1 - drop_rate), MAX_STEP), now);
    } else if (governor->cautious_intervals > 0) {
        governor->cautious_intervals--;
    } else if (governor->thinning > 1 && use < 1.0 / 3) {
        scale_thinning(governor, fmax(use, 1.0 / MAX_STEP), now);
    }
    governor->has_thinned = false;
}
