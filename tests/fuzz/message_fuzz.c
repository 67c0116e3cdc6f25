/* The messages between an agent and the collector. */
#include "tests/fuzz/fuzz.h"

#include "common/profile/probe_message.h"
#include "common/profile/sweep_message.h"
#include "schema/limits.h"

static void read_request(const uint8_t *data, size_t size_bytes)
{
    struct batch_request request, copy;
    if (!batch_request_unpack(data, size_bytes, &request, NULL))
        return;
    g_autoptr(GBytes) packed = batch_request_pack(&request);
    g_assert_true(batch_request_unpack(g_bytes_get_data(packed, NULL), g_bytes_get_size(packed),
                                       &copy, NULL));
    g_assert(copy.sent_ns == request.sent_ns && copy.batch_bytes == request.batch_bytes);
}

static void read_sender(const uint8_t *data, size_t size_bytes)
{
    g_autofree char *token = NULL;
    g_autofree char *host = NULL;
    request_read_sender(data, size_bytes, &token, &host);
    g_assert(!token || strlen(token) <= LIMIT_NAME_BYTES);
    g_assert(!host || strlen(host) <= LIMIT_NAME_BYTES);
}

static void read_reply(const uint8_t *data, size_t size_bytes)
{
    enum reply_status status;
    g_autofree char *reason = NULL;
    if (reply_unpack(data, size_bytes, &status, &reason, NULL))
        g_bytes_unref(reply_pack(status, reason));
}

static void touch_all(char **texts)
{
    for (; texts && *texts; texts++)
        fuzz_touch(*texts);
}

static void read_poll(const uint8_t *data, size_t size_bytes)
{
    AUTO(sweep_poll) poll =
        request_is_poll(data, size_bytes) ? sweep_poll_unpack(data, size_bytes, "", NULL) : NULL;
    if (!poll)
        return;
    fuzz_touch(poll->host);
    touch_all(poll->labels);
    g_bytes_unref(sweep_poll_pack(poll->labels, poll->reports));
}

static void read_order(const uint8_t *data, size_t size_bytes)
{
    g_autoptr(GBytes) reply = g_bytes_new_static(data, size_bytes);
    enum poll_answer answer, same_answer;
    struct sweep_order order = { 0 }, copy = { 0 };
    if (poll_answer_unpack(reply, &answer, &order, NULL)) {
        g_autoptr(GBytes) packed = poll_answer_pack(answer, &order);
        g_assert_true(poll_answer_unpack(packed, &same_answer, &copy, NULL));
        g_assert(same_answer == answer);
        g_assert(answer != POLL_START ||
                 (copy.key == order.key && copy.duration_ns == order.duration_ns));
        touch_all(order.events);
        touch_all(order.cgroups);
        touch_all(order.cids);
    }
    sweep_order_clear(&order);
    sweep_order_clear(&copy);
}

static void read_probe(const uint8_t *data, size_t size_bytes)
{
    struct probe_reply reply;
    g_autoptr(GError) error = NULL;
    if (!request_is_probe(data, size_bytes) &&
        !probe_reply_unpack(data, size_bytes, &reply, &error))
        fuzz_touch(error->message);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    read_request(data, size_bytes);
    read_sender(data, size_bytes);
    read_reply(data, size_bytes);
    read_poll(data, size_bytes);
    read_order(data, size_bytes);
    read_probe(data, size_bytes);
    return 0;
}
