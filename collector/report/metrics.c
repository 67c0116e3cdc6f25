#include "collector/report/metrics.h"

#include "common/base/program.h"

#include <inttypes.h>
#include <math.h>

static double seconds(double duration_ns)
{
    return duration_ns / (double)NS_PER_SECOND;
}

static double samples(const struct usage *usage)
{
    return (double)usage->samples;
}

static double losses(const struct usage *usage)
{
    return (double)loss_total(&usage->stats.lost);
}

static double throttles(const struct usage *usage)
{
    return (double)usage->stats.throttles;
}

static double dropped_batches(const struct usage *usage)
{
    return (double)usage->stats.dropped_batches;
}

static double agent_memory(const struct usage *usage)
{
    return (double)usage->stats.agent_memory_bytes;
}

static double thinning(const struct usage *usage)
{
    return (double)MAX(usage->thinning, 1);
}

static double paused(const struct usage *usage)
{
    return seconds((double)usage->paused_ns);
}

static double skew(const struct usage *usage)
{
    return usage->skew_readings ? seconds((double)usage->skew_ns) : NAN;
}

/* A counter reads a host's total, and a gauge its last batch. NAN leaves the host out. */
static const struct figure {
    const char *name, *help;
    double (*read)(const struct usage *usage);
} figures[] = {
    { "host_samples_total", "Samples kept.", samples },
    { "host_lost_samples_total", "Samples lost, by the kernel or in a full ring.", losses },
    { "host_throttles_total", "Times that the kernel throttled sampling.", throttles },
    { "host_dropped_batches_total", "Batches that the agent dropped unsent.", dropped_batches },
    { "host_paused_seconds_total", "Time for which the budget had a source turned off.", paused },
    { "host_drop_ratio", "Lost samples over kept and lost ones.", usage_drop_rate },
    { "host_kernel_overhead_ratio", "The estimated share of the worst CPU that profiling takes.",
      usage_kernel_overhead },
    { "host_agent_overhead_ratio", "The share of one CPU that the agent takes.",
      usage_agent_overhead },
    { "host_agent_memory_bytes", "The agent's resident memory.", agent_memory },
    { "host_thinning", "To keep to its budget the agent takes one sample in so many.", thinning },
    { "host_clock_skew_seconds", "The host's clock less the collector's.", skew },
};

static bool is_counter(const char *name)
{
    return g_str_has_suffix(name, "_total");
}

static void write_heading(FILE *body, const char *name, const char *help)
{
    fprintf(body, "# HELP fleetprof_%s %s\n# TYPE fleetprof_%s %s\n", name, help, name,
            is_counter(name) ? "counter" : "gauge");
}

/* A batch is refused unless its host's name is printable UTF-8, so there is no newline. */
static char *label_value(const char *host)
{
    GString *value = g_string_new(host);
    g_string_replace(value, "\\", "\\\\", 0);
    g_string_replace(value, "\"", "\\\"", 0);
    return g_string_free(value, false);
}

struct page {
    FILE *body;
    const GPtrArray *hosts;
    GPtrArray *names; /* Each host's, escaped. */
};

/* `flag` may be NULL. */
static void write_host_value(const struct page *page, const char *name, unsigned host,
                             const char *flag, double value)
{
    if (isnan(value))
        return;
    fprintf(page->body, "fleetprof_%s{host=\"%s", name, (char *)page->names->pdata[host]);
    if (flag)
        fprintf(page->body, "\",flag=\"%s", flag);
    char number[G_ASCII_DTOSTR_BUF_SIZE];
    fprintf(page->body, "\"} %s\n", g_ascii_formatd(number, sizeof(number), "%.15g", value));
}

static double is_raised(const struct watched_flag *flag)
{
    return flag->is_raised;
}

static double raised_time(const struct watched_flag *flag)
{
    return flag->raised_ns ? seconds((double)flag->raised_ns) : NAN;
}

static void write_by_flag(const struct page *page, const char *name, const char *help,
                          double (*read)(const struct watched_flag *flag))
{
    write_heading(page->body, name, help);
    for (unsigned i = 0; i < page->hosts->len; i++) {
        const struct watched_host *host = page->hosts->pdata[i];
        for (enum flag flag = 0; flag < FLAG_COUNT; flag++)
            write_host_value(page, name, i, flag_rules[flag].name, read(&host->flags[flag]));
    }
}

static void write_figure(const struct page *page, const struct figure *figure)
{
    write_heading(page->body, figure->name, figure->help);
    bool counts = is_counter(figure->name);
    for (unsigned i = 0; i < page->hosts->len; i++) {
        const struct watched_host *host = page->hosts->pdata[i];
        if (counts || (host->is_running && host->latest.batches))
            write_host_value(page, figure->name, i, NULL,
                             figure->read(counts ? &host->total : &host->latest));
    }
}

static void write_hosts(const GPtrArray *hosts, void *body)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    const struct page page = { body, hosts, names };
    const char *last_seen = "host_last_seen_timestamp_seconds";
    write_heading(body, last_seen, "When the agent was last heard.");
    for (unsigned i = 0; i < hosts->len; i++) {
        const struct watched_host *host = hosts->pdata[i];
        g_ptr_array_add(names, label_value(host->name));
        write_host_value(&page, last_seen, i, NULL, seconds((double)host->last_seen_ns));
    }
    write_by_flag(&page, "host_flag", "1 while the flag holds.", is_raised);
    write_by_flag(&page, "host_flag_raised_timestamp_seconds", "When the flag was last raised.",
                  raised_time);
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++)
        write_figure(&page, &figures[i]);
}

static void write_count(FILE *body, const char *name, const char *help, uint64_t count)
{
    write_heading(body, name, help);
    fprintf(body, "fleetprof_%s %" PRIu64 "\n", name, count);
}

static void write_outcome(FILE *body, const char *name, const char *outcome, uint64_t count)
{
    fprintf(body, "fleetprof_%s{outcome=\"%s\"} %" PRIu64 "\n", name, outcome, count);
}

static void write_collector(FILE *body, json_t *status)
{
    write_heading(body, "build_info", "The collector's version.");
    fprintf(body, "fleetprof_build_info{version=\"%s\"} 1\n", program_version());

    const char *name = "ingest_batches_total", *outcome;
    json_t *count, *batches = json_object_get(status, "batches");
    write_heading(body, name, "Batches received, by the reply that they got.");
    json_object_foreach (batches, outcome, count)
        write_outcome(body, name, outcome, (uint64_t)json_integer_value(count));
    write_count(body, "ingest_received_bytes_total", "The size of the messages received.",
                (uint64_t)json_integer_value(json_object_get(status, "received_bytes")));
    write_count(body, "ingest_waiting_bytes", "The size of the messages not yet written.",
                (uint64_t)json_integer_value(json_object_get(status, "waiting_bytes")));
}

static void write_webhook(FILE *body, struct webhook_counts counts)
{
    const char *name = "webhook_posts_total";
    write_heading(body, name, "Posts, by what became of them.");
    write_outcome(body, name, "delivered", counts.delivered);
    write_outcome(body, name, "failed", counts.failed);
    write_outcome(body, name, "dropped", counts.dropped);
    write_count(body, "webhook_retries_total", "Attempts after a post's first.", counts.retries);
    write_count(body, "webhook_waiting_posts", "Posts not yet delivered.", counts.waiting);
}

bool metrics_write(FILE *body, struct monitor *monitor, struct webhook *webhook, json_t *status,
                   GError **error)
{
    if (!monitor_read(monitor, write_hosts, body, error))
        return false;
    write_collector(body, status);
    if (webhook)
        write_webhook(body, webhook_counts(webhook));
    return program_flush(body, error);
}
