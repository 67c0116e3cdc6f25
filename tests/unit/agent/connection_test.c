#include "tests/unit/unit.h"

#include "agent/connection.h"
#include "common/base/clock.h"

#include <netinet/in.h>
#include <pthread.h>
#include <unistd.h>

enum {
    ROUNDS = 3000,
    MAX_DELAY_NS = 200000,
    WATCHDOG_S = 120,
};

/* A port that is ours, and refuses connections. */
static char *refusing_url(int fd)
{
    struct sockaddr_in address = { .sin_family = AF_INET,
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    socklen_t size_bytes = sizeof(address);
    assert_int_equal(bind(fd, (struct sockaddr *)&address, size_bytes), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)&address, &size_bytes), 0);
    return g_strdup_printf("tcp://127.0.0.1:%u", ntohs(address.sin_port));
}

static void *request(void *connection)
{
    g_autoptr(GBytes) empty_map = g_bytes_new_static("\x80", 1);
    GError *error = NULL;
    connection_request(connection, empty_map, &error);
    return error;
}

TEST(a_request_ends_whenever_in_its_dial_it_is_aborted)
{
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    g_autofree char *url = refusing_url(fd);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    alarm(WATCHDOG_S);
    for (int round = 0; round < ROUNDS; round++) {
        AUTO(connection) connection =
            connection_new(url, "web1", &(struct identity_options){ 0 }, NULL);
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, request, connection), 0);
        const uint64_t abort_ns =
            clock_now_ns(CLOCK_MONOTONIC) + (uint64_t)g_rand_int_range(random, 0, MAX_DELAY_NS);
        while (clock_now_ns(CLOCK_MONOTONIC) < abort_ns)
            continue;
        connection_abort(connection);
        g_autoptr(GError) error = NULL;
        pthread_join(thread, (void **)&error);
        assert_true(error_is(error, ERROR_UNAVAILABLE));
        /* A dial that nng has lost costs seconds, and one is enough. */
        if (clock_now_ns(CLOCK_MONOTONIC) - abort_ns > NS_PER_SECOND / 10)
            break;
    }
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_ends_whenever_in_its_dial_it_is_aborted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
