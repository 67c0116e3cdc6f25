#include "tests/unit/unit.h"

#include "agent/outbox.h"
#include "agent/spool.h"
#include "common/base/clock.h"
#include "common/profile/batch_codec.h"

#include <glib/gstdio.h>
#include <semaphore.h>

static bool disk_stalls;
static sem_t stalled, released;

/* Takes the place of the C library's, as a disk that stops answering. */
int stalling_sync(int fd) __asm__("fdatasync");

int stalling_sync(G_GNUC_UNUSED int fd)
{
    if (__atomic_exchange_n(&disk_stalls, false, __ATOMIC_SEQ_CST)) {
        sem_post(&stalled);
        sem_wait(&released);
    }
    return 0;
}

static int make_folder(void **state)
{
    *state = g_dir_make_tmp("fleetprof-spool-XXXXXX", NULL);
    return !*state;
}

static int remove_folder(void **state)
{
    g_autofree char *folder = *state;
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    for (const char *name; (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        g_unlink(path);
    }
    return g_rmdir(folder);
}

static GBytes *packed(uint64_t sequence)
{
    AUTO(batch) batch = batch_new(NULL);
    batch->header.host = "web1";
    batch->header.sequence = sequence;
    return batch_pack(batch, BATCH_WHOLE, NULL);
}

static uint64_t sequence_of(GBytes *bytes)
{
    struct cursor input = cursor_over(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    AUTO(batch) batch = batch_unpack(&input, NULL);
    return batch->header.sequence;
}

static void put(struct outbox *outbox, uint64_t sequence)
{
    outbox_put(outbox, packed(sequence), OUTBOX_OF_RUN, 0);
}

static struct spool *filled(const char *folder, uint64_t count)
{
    struct spool *spool = spool_new(folder, SPOOL_DEFAULT_BYTES);
    assert_true(spool_attach(spool, NULL));
    g_autoptr(GBytes) bytes = packed(0);
    for (uint64_t number = 1; number <= count; number++)
        assert_int_equal(spool_put(spool, bytes, NULL), number);
    return spool;
}

TEST(more_batches_than_it_keeps_in_mind_come_back_in_order)
{
    spool_free(filled(*state, 2500));
    AUTO(spool) spool = filled(*state, 0);
    assert_true(spool_remove(spool, 2000));
    for (uint64_t number = 1; number <= 2500; number += number == 1999 ? 2 : 1) {
        assert_int_equal(spool_oldest(spool), number);
        assert_true(spool_remove(spool, number));
    }
    assert_int_equal(spool_oldest(spool), 0);
    assert_int_equal(spool_count(spool), 0);
}

TEST(only_the_latest_sixteen_are_kept_aside)
{
    AUTO(spool) spool = filled(*state, 20);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (uint64_t number = 1; number <= 20; number++)
        g_ptr_array_add(paths, spool_set_aside(spool, number));
    for (unsigned i = 0; i < 20; i++)
        assert_int_equal(g_file_test(paths->pdata[i], G_FILE_TEST_EXISTS), i >= 4);
    assert_int_equal(spool_oldest(spool), 0);
}

TEST(a_stalled_disk_holds_up_neither_side_and_memory_is_bounded)
{
    AUTO(outbox) outbox = outbox_open(*state, SPOOL_DEFAULT_BYTES, NULL);
    __atomic_store_n(&disk_stalls, true, __ATOMIC_SEQ_CST);
    put(outbox, 0);
    put(outbox, 1);
    sem_wait(&stalled);
    for (uint64_t sequence = 2; sequence < 2 + 1024 + 77; sequence++)
        put(outbox, sequence);
    assert_int_equal(outbox_take_drops(outbox), 77);

    bool is_backlog;
    assert_int_equal(sequence_of(outbox_take(outbox, 0, UINT64_MAX, &is_backlog)), 1099);
    outbox_settle(outbox, OUTBOX_DELIVERED);
    sem_post(&released);
    assert_true(outbox_close(outbox, NULL));
    g_clear_pointer(&outbox, outbox_free);
    AUTO(spool) spool = filled(*state, 0);
    assert_int_equal(spool_count(spool), 2 + 1024 - 1);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

int main(void)
{
    g_set_prgname("spool_test");
    sem_init(&stalled, 0, 0);
    sem_init(&released, 0, 0);
    const struct CMUnitTest tests[] = {
        IN_FOLDER(more_batches_than_it_keeps_in_mind_come_back_in_order),
        IN_FOLDER(only_the_latest_sixteen_are_kept_aside),
        IN_FOLDER(a_stalled_disk_holds_up_neither_side_and_memory_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
