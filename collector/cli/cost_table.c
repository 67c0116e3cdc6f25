#include "collector/cli/cost_table.h"

#include "collector/cli/members.h"
#include "collector/cli/table.h"

#include <glib.h>
#include <stdio.h>

static const struct {
    const char *member, *count_title, *time_title;
} kinds[] = {
    { "sampling", "SAM", "SAM ns" },
    { "multiplexing", "MUX", "MUX ns" },
    { "sideband", "SB", "SB ns" },
    { "probes", "PROBE", "PROBE ns" },
};

static void print_cpus(const json_t *host)
{
    table_comment("%s", "Kernel times are estimates. SAM: sampling, MUX: multiplexing,");
    table_comment("%s",
                  "SB: side-band records, PROBE: eBPF programs and unsampled hits of events.");
    AUTO(table) table = table_new();
    table_column(table, "CPU", ALIGN_RIGHT);
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        table_column(table, kinds[i].count_title, ALIGN_RIGHT);
        table_column(table, kinds[i].time_title, ALIGN_RIGHT);
    }
    table_column(table, "Kernel (est.)", ALIGN_RIGHT);
    MEMBER_FOREACH (cpu, host, "cpus") {
        table_cell(table, COLOUR_NONE, "%lld", member_count(cpu, "cpu"));
        for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
            const json_t *work = json_object_get(cpu, kinds[i].member);
            table_cell(table, COLOUR_NONE, "%lld", member_count(work, "count"));
            table_cell(table, COLOUR_NONE, "%lld", member_count(work, "time_ns"));
        }
        table_cell(table, COLOUR_NONE, "%.2f%%", 100 * member_real(cpu, "kernel_overhead"));
    }
    table_print(table);
}

void cost_table_print(const json_t *document)
{
    MEMBER_FOREACH (host, document, "costs") {
        putchar('\n');
        table_comment("Cost of profiling %s", member_text(host, "host"));
        table_comment("Elapsed time:   %lld ns", member_count(host, "elapsed_ns"));
        table_comment("Agent CPU time: %lld ns (%.2f%%)", member_count(host, "agent_cpu_ns"),
                      100 * member_real(host, "agent_overhead"));
        table_comment("Agent memory:   %.1f MiB",
                      (double)member_count(host, "agent_memory_bytes") / (1 << 20));
        if (json_array_size(json_object_get(host, "cpus")) > 0)
            print_cpus(host);
    }
    if (member_count(document, "costs_omitted") > 0)
        table_comment("Left out: %lld hosts that cost less; choose one with --host.",
                      member_count(document, "costs_omitted"));
}
