#include "agent/events.h"

#include "agent/event_syntax.h"
#include "agent/tracepoints.h"
#include "common/base/array.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "schema/limits.h"

#include <perfmon/pfmlib.h>
#include <string.h>

/* The kernel's timer never fires sooner, whatever the period says. */
#define MIN_CLOCK_PERIOD_NS 10000

#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name

static const struct named_event {
    const char *name, *alias;
    uint32_t type;
    uint64_t config;
} named_events[] = {
    { "cpu-clock", NULL, SOFTWARE(CPU_CLOCK) },
    { "task-clock", NULL, SOFTWARE(TASK_CLOCK) },
    { "page-faults", "faults", SOFTWARE(PAGE_FAULTS) },
    { "major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ) },
    { "minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN) },
    { "context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES) },
    { "cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS) },
    { "alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS) },
    { "emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS) },
    { "cycles", "cpu-cycles", HARDWARE(CPU_CYCLES) },
    { "instructions", NULL, HARDWARE(INSTRUCTIONS) },
    { "cache-references", NULL, HARDWARE(CACHE_REFERENCES) },
    { "cache-misses", NULL, HARDWARE(CACHE_MISSES) },
    { "branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS) },
    { "branch-misses", NULL, HARDWARE(BRANCH_MISSES) },
    { "bus-cycles", NULL, HARDWARE(BUS_CYCLES) },
    { "ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES) },
    { "stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND) },
    { "stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND) },
};

/* In the order of the kernel's enums. */
static const char *const caches[] = { "L1-dcache", "L1-icache", "LLC", "dTLB",
                                      "iTLB",      "branch",    "node" };
static const char *const cache_results[][2] = {
    { "loads", "load-misses" },
    { "stores", "store-misses" },
    { "prefetches", "prefetch-misses" },
};

bool event_is_clock(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE &&
           (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

bool event_is_hardware(const struct perf_event_attr *attr)
{
    return attr->type != PERF_TYPE_SOFTWARE && attr->type != PERF_TYPE_TRACEPOINT;
}

static void add_event(GArray *events, const char *name, struct perf_event_attr attr)
{
    ARRAY_FOREACH (struct event_spec, event, events) {
        if (strcmp(event->name, name) == 0)
            return;
    }
    struct event_spec event = { .name = g_strdup(name), .attr = attr };
    g_array_append_val(events, event);
}

static void add_tracepoint(void *context, const char *name, uint64_t id, const char *format)
{
    GArray *events = context;
    guint row = events->len;
    add_event(events, name, (struct perf_event_attr){ .type = PERF_TYPE_TRACEPOINT, .config = id });
    if (row < events->len)
        ARRAY_AT(struct event_spec, events, row)->trace_format = g_strdup(format);
}

/* An alias gets the usual name, so that hosts which spell an event differently still merge. */
static bool add_named(GArray *events, const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(named_events); i++) {
        const struct named_event *known = &named_events[i];
        if (g_ascii_strcasecmp(name, known->name) == 0 ||
            (known->alias && g_ascii_strcasecmp(name, known->alias) == 0)) {
            add_event(events, known->name,
                      (struct perf_event_attr){ .type = known->type, .config = known->config });
            return true;
        }
    }
    return false;
}

static bool add_cache(GArray *events, const char *name)
{
    for (uint64_t cache = 0; cache < G_N_ELEMENTS(caches); cache++) {
        for (uint64_t i = 0; i < 2 * G_N_ELEMENTS(cache_results); i++) {
            uint64_t operation = i / 2, missed = i % 2;
            g_autofree char *known =
                g_strconcat(caches[cache], "-", cache_results[operation][missed], NULL);
            if (g_ascii_strcasecmp(name, known) != 0)
                continue;
            add_event(events, known,
                      (struct perf_event_attr){ .type = PERF_TYPE_HW_CACHE,
                                                .config = cache | operation << 8 | missed << 16 });
            return true;
        }
    }
    return false;
}

/* perf's "r01c2". */
static bool add_raw(GArray *events, const char *name)
{
    uint64_t code;
    if (name[0] != 'r' || !g_ascii_string_to_unsigned(name + 1, 16, 0, UINT64_MAX, &code, NULL))
        return false;
    add_event(events, name, (struct perf_event_attr){ .type = PERF_TYPE_RAW, .config = code });
    return true;
}

/*
 * libpfm's pfm_perf_encode_arg_t. Its header declares perf_event_attr again, so it cannot be
 * included beside the kernel's.
 */
struct pfm_encoding {
    struct perf_event_attr *attr;
    char **full_name;
    size_t size;
    int index, cpu, flags, padding;
};

static bool add_model_specific(GArray *events, const char *name)
{
    struct perf_event_attr attr = { .size = sizeof(attr) };
    struct pfm_encoding encoding = { .attr = &attr, .size = sizeof(encoding) };
    bool known = pfm_initialize() == PFM_SUCCESS &&
                 pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT,
                                           &encoding) == PFM_SUCCESS &&
                 event_is_hardware(&attr);
    pfm_terminate();
    if (known)
        add_event(events, name, attr);
    return known;
}

static bool refuse_unknown(const char *name, GError **error)
{
    g_autoptr(GString) known = g_string_new(NULL);
    const char *names[G_N_ELEMENTS(named_events) + 1] = { 0 };
    for (size_t i = 0; i < G_N_ELEMENTS(named_events); i++) {
        names[i] = named_events[i].name;
        g_string_append_printf(known, "%s, ", names[i]);
    }
    return fail(error, ERROR_USAGE,
                "unknown event '%s' (the nearest is '%s'); use one of %sa cache event such as "
                "LLC-load-misses, a tracepoint such as sched:sched_switch, or a libpfm4 name for "
                "this CPU",
                name, text_nearest(name, names), known->str);
}

static bool add_by_name(GArray *events, const char *name, GError **error)
{
    if (add_named(events, name) || add_cache(events, name) || add_raw(events, name))
        return true;
    const char *colon = strchr(name, ':');

    /* Tracepoints first: libpfm's tables cost memory, and its names have colons too. */
    g_autoptr(GError) cause = NULL;
    if ((colon && tracepoints_find(name, add_tracepoint, events, &cause)) ||
        add_model_specific(events, name))
        return true;
    if (!cause)
        return refuse_unknown(name, error);
    g_propagate_error(error, g_steal_pointer(&cause));
    return false;
}

static bool check_frequency(const char *option, uint64_t frequency_hz, uint64_t max_frequency_hz,
                            GError **error)
{
    if (frequency_hz > max_frequency_hz && frequency_hz != FREQUENCY_MAX)
        return fail(error, ERROR_USAGE,
                    "%s%" G_GUINT64_FORMAT " is above this kernel's limit of %" G_GUINT64_FORMAT
                    " Hz; lower it, use -F max, or raise sysctl kernel.perf_event_max_sample_rate",
                    option, frequency_hz, max_frequency_hz);
    return true;
}

/* These come in bursts, in which the periods that the kernel picks for a frequency are far off. */
static bool is_bursty(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_TRACEPOINT ||
           (attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_PAGE_FAULTS ||
                                                 attr->config == PERF_COUNT_SW_PAGE_FAULTS_MAJ ||
                                                 attr->config == PERF_COUNT_SW_PAGE_FAULTS_MIN));
}

static bool set_rate(struct event_spec *event, const struct capture_request *request,
                     uint64_t max_frequency_hz, GError **error)
{
    struct perf_event_attr *attr = &event->attr;
    if (attr->sample_period) { /* Its own terms gave it one. */
        if (attr->freq && !check_frequency("freq=", attr->sample_freq, max_frequency_hz, error))
            return false;
    } else if (request->period) {
        attr->sample_period = request->period;
    } else if (!request->frequency_hz && is_bursty(attr)) {
        attr->sample_period = 1;
    } else {
        attr->freq = true;
        attr->sample_freq =
            MIN(max_frequency_hz,
                request->frequency_hz ? request->frequency_hz : EVENT_DEFAULT_FREQUENCY_HZ);
    }
    if (!attr->freq && event_is_clock(attr) && attr->sample_period < MIN_CLOCK_PERIOD_NS)
        return fail(error, ERROR_USAGE,
                    "-c is in nanoseconds for %s, and its timer needs at least %d; give a longer "
                    "period, or use -F",
                    event->name, MIN_CLOCK_PERIOD_NS);
    return true;
}

static void event_spec_clear(void *event)
{
    g_free(((struct event_spec *)event)->name);
    g_free(((struct event_spec *)event)->trace_format);
}

static GArray *event_specs_new(void)
{
    GArray *events = ARRAY_NEW(struct event_spec);
    g_array_set_clear_func(events, event_spec_clear);
    return events;
}

static void apply_words(struct event_spec *event, const struct event_words *words)
{
    g_autofree char *plain = event->name;
    event->name =
        words->given_name ? g_strdup(words->given_name) : g_strconcat(plain, words->suffix, NULL);
    event->is_most_precise = words->is_most_precise;
    event->needs_kernel = words->kernel;

    struct perf_event_attr *attr = &event->attr;
    if (words->user || words->kernel || words->hypervisor) {
        attr->exclude_user = !words->user;
        attr->exclude_kernel = !words->kernel;
        attr->exclude_hv = !words->hypervisor;
    }
    if (words->precision || words->is_most_precise) {
        attr->precise_ip = words->is_most_precise ? EVENT_MAX_PRECISION : words->precision;
        attr->exclude_guest = true; /* Precise sampling cannot see into a guest. */
    }
    attr->freq = words->frequency_hz != 0;
    attr->sample_period = attr->freq ? words->frequency_hz : words->period;
}

/* Queries merge events by name, so two that are not the same thing may not share one. */
static bool move_event(GArray *events, struct event_spec *event, GError **error)
{
    ARRAY_FOREACH (struct event_spec, known, events) {
        if (strcmp(known->name, event->name) != 0)
            continue;
        if (g_strcmp0(known->group, event->group) == 0 && known->group != known->name &&
            memcmp(&known->attr, &event->attr, sizeof(event->attr)) == 0)
            return true;
        return fail(error, ERROR_USAGE,
                    "-e has two events named '%s'; rename one, as in cycles/name=second/",
                    event->name);
    }
    g_array_append_val(events, *event);
    *event = (struct event_spec){ 0 };
    return true;
}

/* An event, a glob of tracepoints, or a group of those. */
static bool add_item(GArray *events, const char *text, const char *host_root, GError **error)
{
    bool is_group = false;
    g_autoptr(GArray) members = event_syntax_parse(text, &is_group, error);
    if (!members)
        return false;
    const char *leader = NULL;
    ARRAY_FOREACH (struct event_words, words, members) {
        g_autoptr(GArray) found = event_specs_new();
        if (!add_by_name(found, words->name, error))
            return false;
        ARRAY_FOREACH (struct event_spec, event, found) {
            event->probe = probe_kind_of(event->name, event->trace_format, host_root);
            apply_words(event, words);
            if (is_group && !leader)
                leader = event->name;
            event->group = leader;
            if (!move_event(events, event, error))
                return false;
        }
    }
    return true;
}

static bool add_requested(GArray *events, const struct capture_request *request,
                          uint64_t max_frequency_hz, GError **error)
{
    if (!check_frequency("-F ", request->frequency_hz, max_frequency_hz, error))
        return false;
    if (!request->events)
        add_named(events, "cpu-clock");
    for (char **name = request->events; name && *name; name++) {
        if (!add_item(events, *name, request->host_root ? request->host_root : "/", error))
            return false;
    }
    if (events->len + request->off_cpu > LIMIT_EVENTS)
        return fail(error, ERROR_USAGE, "-e names %u events; choose at most %d", events->len,
                    LIMIT_EVENTS);
    ARRAY_FOREACH (struct event_spec, event, events) {
        if (!set_rate(event, request, max_frequency_hz, error))
            return false;
    }
    if (request->off_cpu) {
        const struct event_spec off_cpu = {
            .name = g_strdup("off-cpu"),
            .is_off_cpu = true,
            .attr = { .type = PERF_TYPE_SOFTWARE,
                      .config = PERF_COUNT_SW_CONTEXT_SWITCHES,
                      .sample_period = 1,
                      .context_switch = true },
        };
        g_array_append_val(events, off_cpu);
    }
    return true;
}

GArray *events_resolve(const struct capture_request *request, uint64_t max_frequency_hz,
                       GError **error)
{
    g_autoptr(GArray) events = event_specs_new();
    return add_requested(events, request, max_frequency_hz, error) ? g_steal_pointer(&events)
                                                                   : NULL;
}

/* The rest of the format follows it. NULL for a probe, whose name is anyone's choice. */
static const char *tracepoint_name(const struct event_spec *event)
{
    static const char heading[] = "name: ";
    return !event->probe.traps && event->trace_format &&
                   g_str_has_prefix(event->trace_format, heading)
               ? event->trace_format + strlen(heading)
               : NULL;
}

bool event_is_tracepoint(const struct event_spec *event, const char *prefix)
{
    const char *name = tracepoint_name(event);
    return name && g_str_has_prefix(name, prefix);
}

char *event_raw_tracepoint(const struct event_spec *event)
{
    const char *name = event_is_syscall(event) ? "sys_enter" : tracepoint_name(event);
    return name ? g_strndup(name, strcspn(name, "\n")) : NULL;
}

bool event_has_hits(const struct event_spec *event)
{
    /* The periods of these are nanoseconds, which say nothing of how often they happen. */
    const bool counts_time = event->is_off_cpu || event_is_clock(&event->attr) ||
                             event_is_tracepoint(event, "sched_stat_");
    return !counts_time && !event_is_hardware(&event->attr);
}

bool event_follows_switches(const struct event_spec *event)
{
    if (event->attr.type == PERF_TYPE_SOFTWARE)
        return event->attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
               event->attr.config == PERF_COUNT_SW_CPU_MIGRATIONS;
    return event_is_tracepoint(event, "sched_") && !event_is_tracepoint(event, "sched_process_");
}
