/* One live capture, from opening its events to its last batch. It runs on the caller's thread. */
#pragma once

#include "agent/options.h"
#include "common/profile/batch.h"

struct session;

/* Takes each batch, which it borrows and may add to. An error ends the session. */
typedef bool batch_sink(void *context, struct batch *batch, GError **error);

/* Everything here is borrowed, and outlives the session. */
struct session_options {
    const struct capture_request *request;
    const struct batch_options *batches;
    enum batch_origin origin;
    uint64_t sweep;      /* If set, the session bears only the CPU time of its own thread. */
    int pid;             /* 0 for the whole host. */
    bool starts_at_exec; /* That process has yet to exec. */
    batch_sink *sink;
    /* If set, is asked when a stop descriptor is readable, and must empty it to go on. */
    bool (*confirm_stop)(void *context);
    /* If set, gives the CPU time so far that is other sessions' to bear. */
    uint64_t (*others_cpu_time_ns)(void *context);
    void *sink_context; /* For all three. */
};

/* Opens the events. Nothing is sampled until session_start(). */
struct session *session_open(const struct session_options *options, GError **error);
void session_start(struct session *session);

/* An empty batch at its start: see header_is_opening(). The caller frees the result. */
struct batch *session_opening(struct session *session);

/* Runs for the request's duration, or until one of these descriptors is readable. -1 is ignored. */
bool session_run(struct session *session, const int *stop_fds, size_t stop_fd_count,
                 GError **error);

/* "cpu-clock at 49 Hz in /web". The caller frees the result. */
char *session_describe(const struct session *session);

/* Accepts NULL. */
void session_free(struct session *session);
DEFINE_AUTO(session)
