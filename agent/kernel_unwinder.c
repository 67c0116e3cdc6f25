#include "agent/kernel_unwinder.h"

#include "agent/bpf_object.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* Weak, as only x86-64 has it. Nothing loads it elsewhere. */
__attribute__((weak)) extern const char unwind_program[];
__attribute__((weak)) extern const size_t unwind_program_size;

struct kernel_unwinder {
    struct unwind_peer peer; /* First, so that the peer is the unwinder. */
    GPtrArray *objects;      /* struct bpf_object, by event. */
    int processes_fd;
    /* The pids in that map, and some that it has evicted. Saves a system call for each mapping. */
    GHashTable *stored_pids;
};

static bool load_process(struct unwind_peer *peer, uint32_t pid, struct unwind_process *process)
{
    const struct kernel_unwinder *unwinder = (struct kernel_unwinder *)peer;
    return g_hash_table_contains(unwinder->stored_pids, GUINT_TO_POINTER(pid)) &&
           bpf_map_lookup_elem(unwinder->processes_fd, &pid, process) == 0;
}

static gboolean is_evicted(void *pid, G_GNUC_UNUSED void *value, void *peer)
{
    struct unwind_process process;
    return bpf_map_lookup_elem(((struct kernel_unwinder *)peer)->processes_fd,
                               &(uint32_t){ GPOINTER_TO_UINT(pid) }, &process) != 0;
}

static void store_process(struct unwind_peer *peer, uint32_t pid,
                          const struct unwind_process *process)
{
    struct kernel_unwinder *unwinder = (struct kernel_unwinder *)peer;
    if (!process) {
        bpf_map_delete_elem(unwinder->processes_fd, &pid);
        g_hash_table_remove(unwinder->stored_pids, GUINT_TO_POINTER(pid));
        return;
    }
    bpf_map_update_elem(unwinder->processes_fd, &pid, process, BPF_ANY);
    g_hash_table_add(unwinder->stored_pids, GUINT_TO_POINTER(pid));
    if (g_hash_table_size(unwinder->stored_pids) > 2 * UNWIND_PROCESSES)
        g_hash_table_foreach_remove(unwinder->stored_pids, is_evicted, unwinder);
}

static int map_fd(const struct kernel_unwinder *unwinder, unsigned event, const char *name)
{
    return bpf_object__find_map_fd_by_name(unwinder->objects->pdata[event], name);
}

static void skip_cgroup(struct unwind_peer *peer, uint64_t id, bool is_skipped)
{
    const int fd = map_fd((struct kernel_unwinder *)peer, 0, "skipped");
    if (is_skipped)
        bpf_map_update_elem(fd, &id, &(uint8_t){ 1 }, BPF_ANY);
    else
        bpf_map_delete_elem(fd, &id);
}

static bool load_copy(struct kernel_unwinder *unwinder, const struct unwind_settings *settings,
                      GError **error)
{
    struct bpf_object *object =
        bpf_object_open(unwind_program, unwind_program_size, settings, sizeof(*settings), error);
    if (!object)
        return false;
    g_ptr_array_add(unwinder->objects, object);
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "scratches"),
                             (uint32_t)libbpf_num_possible_cpus());
    /* The kernel runs one such program at a time on a CPU, so they can share their scratch too. */
    static const char *const shared[] = { "tables", "processes", "skipped", "scratches" };
    for (size_t i = 0; unwinder->objects->len > 1 && i < G_N_ELEMENTS(shared); i++)
        bpf_map__reuse_fd(bpf_object__find_map_by_name(object, shared[i]),
                          map_fd(unwinder, 0, shared[i]));
    return bpf_object_load(object, error);
}

struct kernel_unwinder *kernel_unwinder_load(unsigned event_count, size_t max_stack_bytes,
                                             GError **error)
{
    struct stat own = { .st_ino = UNWIND_FIRST_PID_NAMESPACE };
    stat("/proc/self/ns/pid", &own);
    const struct unwind_settings settings = { (uint32_t)MIN(max_stack_bytes, UINT32_MAX),
                                              (uint32_t)own.st_ino };
    AUTO(kernel_unwinder) unwinder = g_new0(struct kernel_unwinder, 1);
    unwinder->objects = g_ptr_array_new_with_free_func((GDestroyNotify)bpf_object__close);
    unwinder->stored_pids = g_hash_table_new(NULL, NULL);
    for (unsigned event = 0; event < event_count; event++) {
        if (!load_copy(unwinder, &settings, error))
            return NULL;
    }
    void *tables = mmap(NULL, sizeof(struct unwind_tables), PROT_READ | PROT_WRITE, MAP_SHARED,
                        map_fd(unwinder, 0, "tables"), 0);
    if (tables == MAP_FAILED) {
        error_set(error, ERROR_SYSTEM, "cannot map the unwind tables: %s; free some memory",
                  g_strerror(errno));
        return NULL;
    }
    unwinder->peer = (struct unwind_peer){ tables, load_process, store_process, skip_cgroup };
    unwinder->processes_fd = map_fd(unwinder, 0, "processes");
    return g_steal_pointer(&unwinder);
}

void kernel_unwinder_free(struct kernel_unwinder *unwinder)
{
    if (!unwinder)
        return;
    if (unwinder->peer.tables)
        munmap(unwinder->peer.tables, sizeof(struct unwind_tables));
    g_ptr_array_unref(unwinder->objects);
    g_hash_table_unref(unwinder->stored_pids);
    g_free(unwinder);
}

struct unwind_peer *kernel_unwinder_peer(struct kernel_unwinder *unwinder)
{
    return &unwinder->peer;
}

bool kernel_unwinder_set_output(struct kernel_unwinder *unwinder, unsigned event, int cpu,
                                int output_fd)
{
    return bpf_map_update_elem(map_fd(unwinder, event, "outputs"), &cpu, &output_fd, BPF_ANY) == 0;
}

int kernel_unwinder_program_fd(const struct kernel_unwinder *unwinder, unsigned event)
{
    return bpf_program__fd(bpf_object__next_program(unwinder->objects->pdata[event], NULL));
}
