#include "agent/connection.h"

#include "common/base/clock.h"
#include "common/base/deadline.h"
#include "schema/endpoints.h"

#include <nng/nng.h>
#include <nng/protocol/reqrep0/req.h>
#include <nng/supplemental/tls/tls.h>
#include <pthread.h>
#include <string.h>

#define CLOSE_PATIENCE_NS NS_PER_SECOND
#define DIAL_LOOK_NS (200 * NS_PER_MS)

enum {
    REPLY_TIMEOUT_MS = 30000,
    MAX_REPLY_BYTES = 1 << 20,
    NNG_REDIAL_MS = 3600000, /* nng cannot be told not to redial, only to wait long. */
};

/* One thread's requests. */
struct lane {
    struct connection *connection;
    nng_ctx context;
    nng_aio *operation;
    uint64_t dial;              /* The one that its request went out on. */
    bool completed, interrupts; /* Under the connection's lock. */
};

struct connection {
    char *url;
    struct identity *identity;
    nng_socket socket;
    nng_dialer dialer;
    struct lane batches, polls;
    pthread_mutex_t dial_lock; /* Taken before the other. */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool connected, aborted;
    uint64_t dials; /* Changes only under both locks. */
};

static void set_flag(struct connection *connection, bool *flag, bool value)
{
    pthread_mutex_lock(&connection->lock);
    *flag = value;
    pthread_cond_broadcast(&connection->changed);
    pthread_mutex_unlock(&connection->lock);
}

static bool get_flag(struct connection *connection, const bool *flag)
{
    pthread_mutex_lock(&connection->lock);
    bool value = *flag;
    pthread_mutex_unlock(&connection->lock);
    return value;
}

static void on_completed(void *context)
{
    struct lane *lane = context;
    set_flag(lane->connection, &lane->completed, true);
}

static int open_lane(struct connection *connection, struct lane *lane)
{
    lane->connection = connection;
    int status = nng_ctx_open(&lane->context, connection->socket);
    if (status == 0)
        status = nng_ctx_set_ms(lane->context, NNG_OPT_REQ_RESENDTIME, NNG_DURATION_INFINITE);
    return status == 0 ? nng_aio_alloc(&lane->operation, on_completed, lane) : status;
}

/* The last dialer's pipe may go after the next dial, and must not end that attempt too. */
static void on_pipe_removed(nng_pipe pipe, G_GNUC_UNUSED nng_pipe_ev event, void *context)
{
    struct connection *connection = context;
    int dialer = nng_dialer_id(nng_pipe_dialer(pipe));
    pthread_mutex_lock(&connection->lock);
    if (dialer <= 0 || dialer == nng_dialer_id(connection->dialer))
        connection->connected = false;
    pthread_cond_broadcast(&connection->changed);
    pthread_mutex_unlock(&connection->lock);
}

bool connection_check_url(const char *text, GError **error)
{
    nng_url *url = NULL;
    bool valid = nng_url_parse(&url, text) == 0;
    if (valid) {
        valid =
            strcmp(url->u_scheme, "ipc") == 0
                ? *url->u_path
                : (g_str_has_prefix(text, "tcp://") || g_str_has_prefix(text, INGEST_TLS_PREFIX)) &&
                      *url->u_hostname && strlen(url->u_path) <= 1 &&
                      g_ascii_string_to_unsigned(url->u_port, 10, 1, 65535, NULL, NULL);
        nng_url_free(url);
    }
    return valid ||
           fail(error, ERROR_USAGE,
                "--collector cannot be '%s'; write tcp://HOST:PORT or tls+tcp://HOST:PORT, "
                "as in the collector's --listen (by default " DEFAULT_INGEST_URL ")",
                text);
}

bool connection_check(const char *url, const struct identity_options *identity, GError **error)
{
    AUTO(identity) checked =
        connection_check_url(url, error) ? identity_new(identity, NULL, url, error) : NULL;
    return checked;
}

struct connection *connection_new(const char *url, const char *host,
                                  const struct identity_options *identity, GError **error)
{
    struct identity *checked =
        connection_check_url(url, error) ? identity_new(identity, host, url, error) : NULL;
    if (!checked)
        return NULL;
    AUTO(connection) connection = g_new0(struct connection, 1);
    connection->identity = checked;
    connection->url = g_strdup(url);
    pthread_mutex_init(&connection->dial_lock, NULL);
    pthread_mutex_init(&connection->lock, NULL);
    pthread_cond_init(&connection->changed, NULL);

    int status = nng_req0_open(&connection->socket);
    if (status == 0)
        status = open_lane(connection, &connection->batches);
    if (status == 0)
        status = open_lane(connection, &connection->polls);
    if (status != 0) {
        error_set(error, ERROR_SYSTEM,
                  "cannot start nng: %s; check the limits on threads and memory",
                  nng_strerror(status));
        return NULL;
    }
    nng_socket_set_ms(connection->socket, NNG_OPT_RECONNMINT, NNG_REDIAL_MS);
    nng_socket_set_size(connection->socket, NNG_OPT_RECVMAXSZ, MAX_REPLY_BYTES);
    nng_pipe_notify(connection->socket, NNG_PIPE_EV_REM_POST, on_pipe_removed, connection);
    return g_steal_pointer(&connection);
}

static nng_dialer current_dialer(struct connection *connection)
{
    pthread_mutex_lock(&connection->lock);
    nng_dialer dialer = connection->dialer;
    pthread_mutex_unlock(&connection->lock);
    return dialer;
}

/* Shared with the thread that dials. */
struct dialling {
    nng_dialer dialer;
    int status;
};

static void run_dialer(void *context)
{
    struct dialling *dialling = context;
    dialling->status = nng_dialer_start(dialling->dialer, 0);
    g_atomic_rc_box_release(dialling);
}

static bool is_wanted(void *context)
{
    struct connection *connection = context;
    return !get_flag(connection, &connection->aborted);
}

/* nng 1.5 never returns if the dialer is closed just as it starts. */
static int start_dialer(struct connection *connection, nng_dialer dialer)
{
    struct dialling *dialling = g_atomic_rc_box_new0(struct dialling);
    dialling->dialer = dialer;
    const bool has_returned = deadline_run_while(run_dialer, g_atomic_rc_box_acquire(dialling),
                                                 DIAL_LOOK_NS, is_wanted, connection);
    const int status = has_returned ? dialling->status : NNG_ECANCELED;
    g_atomic_rc_box_release(dialling);
    return status;
}

static int dial(struct connection *connection, nng_tls_config *tls)
{
    nng_dialer_close(current_dialer(connection));
    nng_dialer dialer;
    int status = nng_dialer_create(&dialer, connection->socket, connection->url);
    if (status != 0)
        return status;
    pthread_mutex_lock(&connection->lock);
    connection->dialer = dialer;
    connection->connected = true;
    connection->dials++;
    bool aborted = connection->aborted;
    pthread_mutex_unlock(&connection->lock);
    if (tls)
        status = nng_dialer_set_ptr(dialer, NNG_OPT_TLS_CONFIG, tls);
    if (status != 0)
        return status;
    return aborted ? NNG_ECANCELED : start_dialer(connection, dialer);
}

/* Runs a send or a receive. nng would wait out the timeout when the peer has gone. */
static int run_operation(struct lane *lane, void (*start)(nng_ctx, nng_aio *))
{
    struct connection *connection = lane->connection;
    set_flag(connection, &lane->completed, false);
    nng_aio_set_timeout(lane->operation, REPLY_TIMEOUT_MS);
    start(lane->context, lane->operation);

    pthread_mutex_lock(&connection->lock);
    bool is_cut = false, is_interrupted = false;
    while (!lane->completed && !is_cut && !is_interrupted) {
        is_cut = !connection->connected || connection->aborted || lane->dial != connection->dials;
        is_interrupted = lane->interrupts && start == nng_ctx_recv;
        if (!is_cut && !is_interrupted)
            pthread_cond_wait(&connection->changed, &connection->lock);
    }
    pthread_mutex_unlock(&connection->lock);

    if (is_cut || is_interrupted)
        nng_aio_abort(lane->operation, is_cut ? NNG_ECONNSHUT : NNG_EINTR);
    nng_aio_wait(lane->operation);
    return nng_aio_result(lane->operation);
}

static int send_request(struct lane *lane, GBytes *request)
{
    size_t size_bytes;
    const void *data = g_bytes_get_data(request, &size_bytes);
    nng_msg *message;
    int status = nng_msg_alloc(&message, size_bytes);
    if (status != 0)
        return status;
    memcpy(nng_msg_body(message), data, size_bytes);
    nng_aio_set_msg(lane->operation, message);
    status = run_operation(lane, nng_ctx_send);
    if (status != 0)
        nng_msg_free(message);
    return status;
}

/* nng says little of a failed handshake, and nothing of why a peer hung up. */
static const char *remedy(const char *url, int status, bool was_dialling)
{
    bool has_tls = g_str_has_prefix(url, INGEST_TLS_PREFIX);
    bool was_hung_up = status == NNG_ECONNSHUT || status == NNG_ECONNRESET ||
                       status == NNG_ECLOSED || status == NNG_EPROTO;
    if (status == NNG_EPEERAUTH || status == NNG_ECRYPTO)
        return "the TLS handshake failed, so check that --tls-ca signed the collector's "
               "certificate, that this is for the name in --collector and has not expired, and "
               "that --tls-cert is one that the collector's --client-ca signed, if it has that";
    if (was_dialling && was_hung_up)
        return has_tls ? "it hung up, so check that it listens with tls+tcp://, and if it has "
                         "--client-ca, give --tls-cert a certificate which that signed"
                       : "it hung up, so if it listens with tls+tcp://, write that here too";
    return "check that fleetprof-collector runs and listens there";
}

static bool fail_to_reach(struct lane *lane, int status, bool was_dialling, GError **error)
{
    struct connection *connection = lane->connection;
    pthread_mutex_lock(&connection->lock);
    if (lane->dial == connection->dials)
        connection->connected = false;
    pthread_cond_broadcast(&connection->changed);
    pthread_mutex_unlock(&connection->lock);
    return fail(error, ERROR_UNAVAILABLE, "cannot reach the collector at %s: %s; %s",
                connection->url, nng_strerror(status),
                remedy(connection->url, status, was_dialling));
}

/* The caller holds dial_lock. */
static bool connect_lane(struct lane *lane, GError **error)
{
    struct connection *connection = lane->connection;
    bool dials = !get_flag(connection, &connection->connected);
    nng_tls_config *tls = NULL;
    if (dials && !identity_tls(connection->identity, &tls, error))
        return false;
    int status = dials ? dial(connection, tls) : 0;
    if (tls)
        nng_tls_config_free(tls);
    lane->dial = connection->dials;
    return status == 0 || fail_to_reach(lane, status, true, error);
}

static GBytes *exchange(struct lane *lane, GBytes *request, GError **error)
{
    struct connection *connection = lane->connection;
    g_autoptr(GBytes) signed_request = identity_sign(connection->identity, request, error);
    pthread_mutex_lock(&connection->dial_lock);
    bool is_connected = signed_request && connect_lane(lane, error);
    pthread_mutex_unlock(&connection->dial_lock);
    if (!is_connected)
        return NULL;
    int status = send_request(lane, signed_request);
    if (status == 0)
        status = run_operation(lane, nng_ctx_recv);
    if (status != 0) {
        if (status != NNG_EINTR || lane != &connection->polls)
            fail_to_reach(lane, status, false, error);
        return NULL;
    }
    nng_msg *message = nng_aio_get_msg(lane->operation);
    GBytes *reply = g_bytes_new(nng_msg_body(message), nng_msg_len(message));
    nng_msg_free(message);
    return reply;
}

GBytes *connection_request(struct connection *connection, GBytes *request, GError **error)
{
    return exchange(&connection->batches, request, error);
}

GBytes *connection_poll(struct connection *connection, GBytes *request, GError **error)
{
    return exchange(&connection->polls, request, error);
}

void connection_interrupt_poll(struct connection *connection, bool interrupts)
{
    set_flag(connection, &connection->polls.interrupts, interrupts);
}

void connection_abort(struct connection *connection)
{
    set_flag(connection, &connection->aborted, true);
    nng_dialer_close(current_dialer(connection));
}

static void close_and_free(void *context)
{
    struct connection *connection = context;
    nng_close(connection->socket);
    nng_aio_free(connection->batches.operation);
    nng_aio_free(connection->polls.operation);
    pthread_mutex_destroy(&connection->dial_lock);
    pthread_cond_destroy(&connection->changed);
    pthread_mutex_destroy(&connection->lock);
    identity_free(connection->identity);
    g_free(connection->url);
    g_free(connection);
}

/* nng 1.5 can hang as it closes a connection in the middle of a message. */
void connection_free(struct connection *connection)
{
    if (connection)
        deadline_run(close_and_free, connection, CLOSE_PATIENCE_NS);
}
