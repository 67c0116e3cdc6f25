#include "agent/outbox.h"

#include "agent/spool.h"
#include "common/base/clock.h"
#include "common/base/program.h"
#include "common/base/thread.h"

#include <inttypes.h>
#include <pthread.h>

/* When the disk has taken this long over one step, batches are sent without waiting for it. */
#define STALL_NS NS_PER_SECOND
#define OPENING_PATIENCE_NS (200 * NS_PER_MS)
#define LOSS_LOG_NS NS_PER_MINUTE

enum {
    FRESH_BATCHES = 4, /* So many of the latest stay in memory, and go ahead of the backlog. */
    /* What is held for want of a disk. */
    MAX_HELD_BYTES = 16 << 20,
    MAX_HELD_BATCHES = 1024,
};

/* A batch in memory. */
struct parcel {
    GBytes *bytes;
    uint64_t drops;
    uint64_t serial;       /* Counts puts from 1; 0 if it was read from the spool. */
    uint64_t number;       /* In the spool, or 0. */
    enum outbox_role role; /* Unset if it was read from the spool. */
    bool wants_disk;
    bool is_evicted; /* The cap took its file while it was being sent. */
    enum outbox_outcome outcome;
};

struct outbox {
    char *folder;
    pthread_t keeper;
    bool has_keeper, follows_kill;
    struct spool *spool; /* The keeper's, as is the next. */
    char *disk_trouble;

    pthread_mutex_t lock;
    pthread_cond_t for_keeper, for_sender;
    GQueue held;    /* Unsent parcels, oldest first. */
    GQueue settled; /* Parcels whose files are yet to go. */
    size_t held_bytes;
    GBytes *opening;
    enum spool_mark mark; /* The one that the spool should have. */
    bool has_tried_mark;
    struct parcel *writing, *sending; /* Both stay in `held`. */
    uint64_t serial, drops, lost, loss_logged_ns;
    uint64_t busy_since_ns; /* The keeper's; 0 while it is idle. */
    bool has_work, is_draining, is_last_chance, is_drained, is_closing;
};

#define PARCELS_FOREACH(parcel, queue)                                                             \
    for (GList *link_ = (queue).head, *next_;                                                      \
         link_ && (next_ = link_->next, (parcel) = link_->data); link_ = next_)

static void parcel_free(void *parcel)
{
    g_bytes_unref(((struct parcel *)parcel)->bytes);
    g_free(parcel);
}

static void wait_until(struct outbox *outbox, uint64_t end_ns)
{
    struct timespec end = { (time_t)(end_ns / NS_PER_SECOND), (long)(end_ns % NS_PER_SECOND) };
    if (end_ns == UINT64_MAX)
        pthread_cond_wait(&outbox->for_sender, &outbox->lock);
    else
        pthread_cond_timedwait(&outbox->for_sender, &outbox->lock, &end);
}

static void wake_keeper(struct outbox *outbox)
{
    outbox->has_work = true;
    pthread_cond_signal(&outbox->for_keeper);
}

static bool is_fresh(const struct outbox *outbox, const struct parcel *parcel)
{
    return parcel->serial && parcel->serial + FRESH_BATCHES > outbox->serial;
}

static bool is_stalled(const struct outbox *outbox, uint64_t now_ns)
{
    return outbox->busy_since_ns && now_ns >= outbox->busy_since_ns + STALL_NS;
}

static struct parcel *release(struct outbox *outbox, struct parcel *parcel)
{
    g_queue_remove(&outbox->held, parcel);
    outbox->held_bytes -= g_bytes_get_size(parcel->bytes);
    return parcel;
}

static void count_loss(struct outbox *outbox, uint64_t reported_drops)
{
    outbox->drops += 1 + reported_drops;
    outbox->lost++;
}

static struct parcel *find_number(const struct outbox *outbox, uint64_t number)
{
    struct parcel *parcel;
    PARCELS_FOREACH (parcel, outbox->held) {
        if (parcel->number == number)
            return parcel;
    }
    PARCELS_FOREACH (parcel, outbox->settled) {
        if (parcel->number == number)
            return parcel;
    }
    return NULL;
}

/* Forgets what the spool can give back, and then drops the oldest of what memory cannot hold. */
static void trim(struct outbox *outbox)
{
    struct parcel *parcel;
    PARCELS_FOREACH (parcel, outbox->held) {
        if (parcel == outbox->sending || parcel == outbox->writing || !parcel->serial ||
            parcel->serial == outbox->serial)
            continue;
        bool is_over =
            outbox->held_bytes > MAX_HELD_BYTES || outbox->held.length > MAX_HELD_BATCHES;
        if (!is_over && (!parcel->number || is_fresh(outbox, parcel)))
            continue;
        if (!parcel->number)
            count_loss(outbox, parcel->drops);
        parcel_free(release(outbox, parcel));
    }
}

/* The keeper holds the lock but between these two calls, where it may use the disk or the log. */
static void begin_io(struct outbox *outbox)
{
    outbox->busy_since_ns = clock_now_ns(CLOCK_MONOTONIC);
    pthread_mutex_unlock(&outbox->lock);
}

static void end_io(struct outbox *outbox)
{
    pthread_mutex_lock(&outbox->lock);
}

/* True if the disk has just recovered. */
static bool note_disk(struct outbox *outbox, const GError *error)
{
    const char *trouble = error ? error->message : NULL;
    if (g_strcmp0(trouble, outbox->disk_trouble) == 0)
        return false;
    if (trouble)
        program_log("unsent batches wait in memory alone: %s", trouble);
    else
        program_log("the spool takes batches again");
    g_free(outbox->disk_trouble);
    outbox->disk_trouble = g_strdup(trouble);
    return !trouble;
}

/* Without the lock. False if that made no room. */
static bool evict_oldest(struct outbox *outbox)
{
    uint64_t number = spool_oldest(outbox->spool), drops = 0;
    if (!number)
        return false;
    g_autoptr(GBytes) bytes = spool_read(outbox->spool, number, &drops, NULL);
    bool removed = spool_remove(outbox->spool, number);

    pthread_mutex_lock(&outbox->lock);
    struct parcel *parcel = find_number(outbox, number);
    if (parcel && (parcel == outbox->sending || parcel->outcome != OUTBOX_UNSENT)) {
        parcel->number = 0;
        parcel->is_evicted = true;
    } else {
        count_loss(outbox, drops);
        if (parcel)
            parcel_free(release(outbox, parcel));
    }
    pthread_mutex_unlock(&outbox->lock);
    return removed;
}

/* Without the lock. */
static uint64_t write_batch(struct outbox *outbox, GBytes *bytes, GError **error)
{
    size_t size_bytes = g_bytes_get_size(bytes);
    if (!spool_admits(outbox->spool, size_bytes, error))
        return 0;
    while (!spool_has_room(outbox->spool, size_bytes) && evict_oldest(outbox))
        continue;
    return spool_put(outbox->spool, bytes, error);
}

static void offer_all_to_disk(struct outbox *outbox)
{
    struct parcel *parcel;
    PARCELS_FOREACH (parcel, outbox->held)
        parcel->wants_disk = !parcel->number && !parcel->is_evicted;
}

/* Call once a batch is on the disk or with the collector. */
static void advance_mark(struct outbox *outbox, const struct parcel *parcel)
{
    if (parcel->role == OUTBOX_FINAL)
        outbox->mark = SPOOL_UNMARKED;
    else if (parcel->role == OUTBOX_OF_RUN && outbox->mark == SPOOL_OPENING)
        outbox->mark = SPOOL_RUNNING;
}

static void write_mark(struct outbox *outbox)
{
    const enum spool_mark mark = outbox->mark;
    GBytes *opening = outbox->opening;
    if (mark == spool_mark(outbox->spool))
        return;
    begin_io(outbox);
    spool_set_mark(outbox->spool, mark, opening);
    end_io(outbox);
    outbox->has_tried_mark = true;
    pthread_cond_broadcast(&outbox->for_sender);
}

static bool write_next(struct outbox *outbox)
{
    struct parcel *parcel;
    PARCELS_FOREACH (parcel, outbox->held) {
        if (!outbox->writing && parcel->wants_disk && parcel != outbox->sending)
            outbox->writing = parcel;
    }
    parcel = outbox->writing;
    if (!parcel)
        return false;

    begin_io(outbox);
    g_autoptr(GError) error = NULL;
    uint64_t number = write_batch(outbox, parcel->bytes, &error);
    bool has_recovered = note_disk(outbox, error);
    end_io(outbox);

    outbox->writing = NULL;
    parcel->number = number;
    parcel->wants_disk = false;
    if (number)
        advance_mark(outbox, parcel);
    outbox->drops += spool_take_drops(outbox->spool);
    if (has_recovered && !outbox->is_closing)
        offer_all_to_disk(outbox);
    trim(outbox);
    return true;
}

static void set_aside(struct outbox *outbox, uint64_t number, const char *what)
{
    g_autofree char *path = spool_set_aside(outbox->spool, number);
    program_log("%s, so it is %s%s", what, path ? "set aside as " : "dropped", path ? path : "");
}

static bool clear_next(struct outbox *outbox)
{
    struct parcel *parcel = g_queue_pop_head(&outbox->settled);
    if (!parcel)
        return false;
    begin_io(outbox);
    if (parcel->number && parcel->outcome == OUTBOX_REFUSED)
        set_aside(outbox, parcel->number, "a batch was refused");
    else if (parcel->number)
        spool_remove(outbox->spool, parcel->number);
    parcel_free(parcel);
    end_io(outbox);
    return true;
}

/* Keeps one batch of the backlog in memory, ready for the sender. */
static bool load_next(struct outbox *outbox)
{
    const struct parcel *head = g_queue_peek_head(&outbox->held);
    if (outbox->is_closing || (head && !head->serial) || !spool_count(outbox->spool))
        return false;
    begin_io(outbox);
    uint64_t number = spool_oldest(outbox->spool), drops = 0;
    end_io(outbox);
    if (!number || find_number(outbox, number))
        return false;

    begin_io(outbox);
    g_autoptr(GError) error = NULL;
    GBytes *bytes = spool_read(outbox->spool, number, &drops, &error);
    bool is_lost = !bytes && !error_is(error, ERROR_UNAVAILABLE);
    if (is_lost)
        set_aside(outbox, number, error->message);
    end_io(outbox);

    outbox->drops += is_lost;
    if (!bytes)
        return is_lost;
    struct parcel *parcel = g_new(struct parcel, 1);
    *parcel = (struct parcel){ .bytes = bytes, .drops = drops, .number = number };
    g_queue_push_head(&outbox->held, parcel);
    outbox->held_bytes += g_bytes_get_size(bytes);
    return true;
}

/* A batch that is acknowledged within its interval is never synced, and so costs the disk little.
 */
static void tidy(struct outbox *outbox)
{
    uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC), lost = 0;
    if (outbox->lost && (outbox->is_closing || now_ns >= outbox->loss_logged_ns + LOSS_LOG_NS ||
                         !outbox->loss_logged_ns)) {
        lost = outbox->lost;
        outbox->lost = 0;
        outbox->loss_logged_ns = now_ns;
    }
    bool syncs = outbox->is_closing || spool_count(outbox->spool) > 1;
    if (!lost && !syncs)
        return;
    begin_io(outbox);
    if (lost)
        program_log("dropped the oldest unsent batches (%" PRIu64 ") for want of room; bring the "
                    "collector back, or raise --spool-size",
                    lost);
    if (syncs)
        spool_sync(outbox->spool);
    end_io(outbox);
}

static void *keep(void *context)
{
    struct outbox *outbox = context;
    pthread_mutex_lock(&outbox->lock);
    for (bool is_last = false; !is_last;) {
        while (!outbox->has_work)
            pthread_cond_wait(&outbox->for_keeper, &outbox->lock);
        outbox->has_work = false;
        is_last = outbox->is_closing;
        if (is_last)
            offer_all_to_disk(outbox);
        while (clear_next(outbox) || write_next(outbox) || load_next(outbox)) {
            if (outbox->held.length)
                pthread_cond_broadcast(&outbox->for_sender);
        }
        write_mark(outbox);
        tidy(outbox);
        outbox->busy_since_ns = 0;
        if (outbox->is_draining)
            pthread_cond_broadcast(&outbox->for_sender);
    }
    pthread_mutex_unlock(&outbox->lock);
    return NULL;
}

static bool attach(struct outbox *outbox, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (!spool_attach(outbox->spool, &cause) && !error_is(cause, ERROR_UNAVAILABLE)) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return false;
    }
    note_disk(outbox, cause);
    outbox->follows_kill = spool_follows_kill(outbox->spool);
    if (outbox->follows_kill)
        program_log("the last run did not stop in good order, so its open interval is lost");
    outbox->drops = spool_take_drops(outbox->spool);
    if (spool_count(outbox->spool))
        program_log("found %" PRIu64 " unsent batches in %s", spool_count(outbox->spool),
                    outbox->folder);
    return true;
}

struct outbox *outbox_open(const char *folder, uint64_t spool_bytes, GError **error)
{
    AUTO(outbox) outbox = g_new0(struct outbox, 1);
    outbox->folder = g_strdup(folder);
    outbox->spool = spool_new(folder, spool_bytes);
    outbox->has_work = true;
    pthread_mutex_init(&outbox->lock, NULL);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&outbox->for_sender, &monotonic);
    pthread_cond_init(&outbox->for_keeper, NULL);
    if (!attach(outbox, error))
        return NULL;

    if (!thread_start(&outbox->keeper, keep, outbox, error))
        return NULL;
    outbox->has_keeper = true;
    return g_steal_pointer(&outbox);
}

void outbox_begin_run(struct outbox *outbox, GBytes *opening)
{
    const uint64_t end_ns = clock_now_ns(CLOCK_MONOTONIC) + OPENING_PATIENCE_NS;
    pthread_mutex_lock(&outbox->lock);
    outbox->opening = opening;
    outbox->mark = opening ? SPOOL_OPENING : SPOOL_RUNNING;
    wake_keeper(outbox);
    while (!outbox->has_tried_mark && clock_now_ns(CLOCK_MONOTONIC) < end_ns)
        wait_until(outbox, end_ns);
    pthread_mutex_unlock(&outbox->lock);
}

bool outbox_follows_kill(const struct outbox *outbox)
{
    return outbox->follows_kill;
}

uint64_t outbox_take_drops(struct outbox *outbox)
{
    pthread_mutex_lock(&outbox->lock);
    uint64_t drops = outbox->drops;
    outbox->drops = 0;
    pthread_mutex_unlock(&outbox->lock);
    return drops;
}

void outbox_put(struct outbox *outbox, GBytes *batch, enum outbox_role role, uint64_t drops)
{
    struct parcel *parcel = g_new(struct parcel, 1);
    *parcel = (struct parcel){ .bytes = batch, .drops = drops, .role = role, .wants_disk = true };
    pthread_mutex_lock(&outbox->lock);
    parcel->serial = ++outbox->serial;
    g_queue_push_tail(&outbox->held, parcel);
    outbox->held_bytes += g_bytes_get_size(batch);
    trim(outbox);
    wake_keeper(outbox);
    if (outbox->busy_since_ns)
        pthread_cond_broadcast(&outbox->for_sender);
    pthread_mutex_unlock(&outbox->lock);
}

/* The oldest of its kind that the disk has had its chance to take. */
static struct parcel *find_ready(const struct outbox *outbox, bool fresh, uint64_t now_ns)
{
    struct parcel *parcel;
    PARCELS_FOREACH (parcel, outbox->held) {
        if (is_fresh(outbox, parcel) == fresh && parcel != outbox->writing &&
            (!parcel->wants_disk || is_stalled(outbox, now_ns)))
            return parcel;
    }
    return NULL;
}

GBytes *outbox_take(struct outbox *outbox, uint64_t fresh_ns, uint64_t backlog_ns, bool *is_backlog)
{
    pthread_mutex_lock(&outbox->lock);
    while (!outbox->sending && !outbox->is_drained) {
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
        struct parcel *fresh = find_ready(outbox, true, now_ns);
        struct parcel *old = find_ready(outbox, false, now_ns);
        if (outbox->is_draining) {
            outbox->sending = fresh ? fresh : old;
            outbox->is_drained =
                !outbox->held.length && !outbox->has_work && !outbox->busy_since_ns;
        } else if (old && now_ns >= backlog_ns) {
            outbox->sending = old; /* Its pauses leave fresh batches their turn. */
        } else if (now_ns >= fresh_ns) {
            outbox->sending = fresh;
        }
        *is_backlog = outbox->sending == old;
        uint64_t due_ns = MIN(fresh ? fresh_ns : UINT64_MAX, old ? backlog_ns : UINT64_MAX);
        if (outbox->busy_since_ns && !is_stalled(outbox, now_ns))
            due_ns = MIN(due_ns, outbox->busy_since_ns + STALL_NS);
        if (outbox->is_drained)
            pthread_cond_broadcast(&outbox->for_sender);
        else if (!outbox->sending)
            wait_until(outbox, due_ns);
    }
    outbox->is_last_chance = outbox->is_draining;
    GBytes *bytes = outbox->sending ? outbox->sending->bytes : NULL;
    pthread_mutex_unlock(&outbox->lock);
    return bytes;
}

void outbox_settle(struct outbox *outbox, enum outbox_outcome outcome)
{
    pthread_mutex_lock(&outbox->lock);
    struct parcel *parcel = g_steal_pointer(&outbox->sending);
    parcel->outcome = outcome;
    if (outcome == OUTBOX_REFUSED)
        outbox->drops += parcel->drops;
    if (outcome != OUTBOX_UNSENT) {
        advance_mark(outbox, parcel);
        g_queue_push_tail(&outbox->settled, release(outbox, parcel));
    } else if (parcel->is_evicted) {
        count_loss(outbox, parcel->drops);
        parcel_free(release(outbox, parcel));
    }
    if (outcome == OUTBOX_UNSENT && outbox->is_last_chance) {
        outbox->is_drained = true;
        pthread_cond_broadcast(&outbox->for_sender);
    }
    trim(outbox);
    wake_keeper(outbox);
    pthread_mutex_unlock(&outbox->lock);
}

void outbox_drain(struct outbox *outbox, uint64_t patience_ns)
{
    uint64_t end_ns = clock_now_ns(CLOCK_MONOTONIC) + patience_ns;
    pthread_mutex_lock(&outbox->lock);
    outbox->is_draining = true;
    pthread_cond_broadcast(&outbox->for_sender);
    while (!outbox->is_drained && clock_now_ns(CLOCK_MONOTONIC) < end_ns)
        wait_until(outbox, end_ns);
    outbox->is_drained = true;
    pthread_cond_broadcast(&outbox->for_sender);
    pthread_mutex_unlock(&outbox->lock);
}

static void stop_keeper(struct outbox *outbox)
{
    if (!outbox->has_keeper)
        return;
    pthread_mutex_lock(&outbox->lock);
    outbox->is_closing = true;
    wake_keeper(outbox);
    pthread_mutex_unlock(&outbox->lock);
    pthread_join(outbox->keeper, NULL);
    outbox->has_keeper = false;
}

bool outbox_close(struct outbox *outbox, GError **error)
{
    stop_keeper(outbox);
    struct parcel *parcel;
    PARCELS_FOREACH (parcel, outbox->held) {
        if (!parcel->number)
            count_loss(outbox, parcel->drops);
    }
    spool_leave_drops(outbox->spool, outbox->drops);
    if (spool_count(outbox->spool))
        program_log("kept %" PRIu64 " unsent batches in %s; the next start sends them",
                    spool_count(outbox->spool), outbox->folder);
    return !outbox->lost ||
           fail(error, ERROR_UNAVAILABLE, "%" PRIu64 " unsent batches are lost: %s", outbox->lost,
                outbox->disk_trouble ? outbox->disk_trouble : "the spool could not take them");
}

void outbox_free(struct outbox *outbox)
{
    if (!outbox)
        return;
    stop_keeper(outbox);
    spool_free(outbox->spool);
    g_queue_clear_full(&outbox->held, parcel_free);
    pthread_cond_destroy(&outbox->for_keeper);
    pthread_cond_destroy(&outbox->for_sender);
    pthread_mutex_destroy(&outbox->lock);
    g_bytes_unref(outbox->opening);
    g_free(outbox->disk_trouble);
    g_free(outbox->folder);
    g_free(outbox);
}
