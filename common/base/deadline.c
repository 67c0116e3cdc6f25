#include "common/base/deadline.h"

#include "common/base/clock.h"

#include <pthread.h>

/* Shared by the caller and the thread, either of which may leave first. */
struct call {
    void (*work)(void *context);
    void *context;

    pthread_mutex_t lock;
    pthread_cond_t has_returned;
    bool is_done;
};

static void call_clear(void *pointer)
{
    struct call *call = pointer;
    pthread_cond_destroy(&call->has_returned);
    pthread_mutex_destroy(&call->lock);
}

static void *run(void *pointer)
{
    struct call *call = pointer;
    call->work(call->context);
    pthread_mutex_lock(&call->lock);
    call->is_done = true;
    pthread_cond_signal(&call->has_returned);
    pthread_mutex_unlock(&call->lock);
    g_atomic_rc_box_release_full(call, call_clear);
    return NULL;
}

static bool wait_for(struct call *call, uint64_t patience_ns)
{
    const uint64_t end_ns = clock_now_ns(CLOCK_MONOTONIC) + patience_ns;
    pthread_mutex_lock(&call->lock);
    while (!call->is_done && clock_wait_until(&call->has_returned, &call->lock, end_ns))
        continue;
    const bool is_done = call->is_done;
    pthread_mutex_unlock(&call->lock);
    return is_done;
}

bool deadline_run(void (*work)(void *context), void *context, uint64_t patience_ns)
{
    return deadline_run_while(work, context, patience_ns, NULL, NULL);
}

bool deadline_run_while(void (*work)(void *context), void *context, uint64_t patience_ns,
                        bool (*waits_on)(void *waiter), void *waiter)
{
    struct call *call = g_atomic_rc_box_new0(struct call);
    call->work = work;
    call->context = context;
    pthread_mutex_init(&call->lock, NULL);
    clock_cond_init(&call->has_returned);
    pthread_t thread;
    bool has_thread = pthread_create(&thread, NULL, run, g_atomic_rc_box_acquire(call)) == 0;
    if (!has_thread)
        run(call);

    bool is_done = wait_for(call, patience_ns);
    while (!is_done && waits_on && waits_on(waiter))
        is_done = wait_for(call, patience_ns);
    if (has_thread && is_done)
        pthread_join(thread, NULL);
    else if (has_thread)
        pthread_detach(thread);
    g_atomic_rc_box_release_full(call, call_clear);
    return is_done;
}
