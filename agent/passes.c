#include "agent/passes.h"

#include "agent/bpf_object.h"
#include "common/base/array.h"

#include <bpf/bpf.h>

extern const char passes_program[];
extern const size_t passes_program_size;

struct passes {
    char *tracepoint;
    struct bpf_object *object;
    struct bpf_link *link; /* Or NULL. */
    GArray *totals, *news; /* uint64_t */
};

struct passes *passes_open(const char *tracepoint)
{
    AUTO(passes) passes = g_new0(struct passes, 1);
    passes->tracepoint = g_strdup(tracepoint);
    passes->totals =
        g_array_set_size(ARRAY_NEW(uint64_t), (guint)MAX(libbpf_num_possible_cpus(), 0));
    passes->news = g_array_copy(passes->totals);
    passes->object = bpf_object_open(passes_program, passes_program_size, NULL, 0, NULL);
    if (!passes->object || !bpf_object_load(passes->object, NULL))
        return NULL;
    passes_enable(passes, true);
    return passes->link ? g_steal_pointer(&passes) : NULL;
}

void passes_free(struct passes *passes)
{
    if (!passes)
        return;
    passes_enable(passes, false);
    bpf_object__close(passes->object);
    g_array_unref(passes->totals);
    g_array_unref(passes->news);
    g_free(passes->tracepoint);
    g_free(passes);
}

void passes_enable(struct passes *passes, bool enabled)
{
    if (passes && !enabled)
        bpf_link__destroy(g_steal_pointer(&passes->link));
    else if (passes && !passes->link)
        passes->link = bpf_program__attach_raw_tracepoint(
            bpf_object__next_program(passes->object, NULL), passes->tracepoint);
}

const GArray *passes_take(struct passes *passes)
{
    const int fd = bpf_object__find_map_fd_by_name(passes->object, "passes");
    const bool is_read = bpf_map_lookup_elem(fd, &(uint32_t){ 0 }, passes->news->data) == 0;
    uint64_t *total = (uint64_t *)(void *)passes->totals->data;
    ARRAY_FOREACH (uint64_t, count, passes->news) {
        *count = is_read ? *count - *total : 0;
        *total++ += *count;
    }
    return passes->news;
}
