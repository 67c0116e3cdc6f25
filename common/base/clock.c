#include "common/base/clock.h"

#include <math.h>
#include <string.h>

/* From the largest down. Formatting uses the first name. */
static const struct {
    uint64_t size_ns;
    const char *const names[6];
} units[] = {
    { 7 * NS_PER_DAY, { "w", "week", "weeks" } },
    { NS_PER_DAY, { "d", "day", "days" } },
    { NS_PER_HOUR, { "h", "hr", "hrs", "hour", "hours" } },
    { NS_PER_MINUTE, { "m", "min", "mins", "minute", "minutes" } },
    { NS_PER_SECOND, { "s", "sec", "secs", "second", "seconds" } },
    { NS_PER_MS, { "ms", "msec" } },
    { NS_PER_US, { "us", "usec" } },
    { 1, { "ns" } },
};

uint64_t clock_now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static uint64_t unit_size_ns(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        if (g_strv_contains(units[i].names, name))
            return units[i].size_ns;
    }
    return 0;
}

static bool is_number(const char *text)
{
    return g_regex_match_simple("^\\d+(\\.\\d+)?$", text, G_REGEX_RAW, 0);
}

/* Takes lower case with no spaces at the ends. A long double holds any count of ns exactly. */
static bool sum_duration(const char *text, long double *sum_ns)
{
    bool bare = is_number(text);
    *sum_ns = 0;
    do {
        size_t digits = strspn(text, "0123456789.");
        char *end;
        long double count = strtold(text, &end);
        if (digits == 0 || end != text + digits)
            return false;
        text = end + strspn(end, " ");
        g_autofree char *unit = g_strndup(text, strspn(text, "abcdefghijklmnopqrstuvwxyz"));
        uint64_t size_ns = bare ? NS_PER_SECOND : unit_size_ns(unit);
        if (size_ns == 0)
            return false;
        *sum_ns += roundl(count * size_ns);
        text += strlen(unit);
        text += strspn(text, " ");
    } while (*text);
    return true;
}

bool duration_parse(const char *text, uint64_t *duration_ns, GError **error)
{
    g_autofree char *clean = g_strstrip(g_ascii_strdown(text, -1));
    long double sum_ns;
    if (!sum_duration(clean, &sum_ns))
        return fail(error, ERROR_USAGE,
                    "'%s' is not a duration; write one as 500ms, 10s, 15m or 2h", text);
    if (sum_ns > TIME_MAX_NS / 2.0L)
        return fail(error, ERROR_USAGE, "'%s' is more than 146 years; give a shorter time", text);
    *duration_ns = (uint64_t)sum_ns;
    return true;
}

/* GLib wants a full date and time, so fill in what people leave out. Takes lower case. */
static GDateTime *parse_iso8601(const char *text)
{
    g_autoptr(GRegex) shape =
        g_regex_new("^(\\d{4})[-/](\\d\\d)[-/](\\d\\d)(?:[t ]+(\\d\\d:\\d\\d)(:[\\d.,]+)?)?"
                    " *(z|utc|gmt|[-+][\\d:]+)?$",
                    G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autofree char *full = NULL;
    if (g_regex_match(shape, text, 0, &match)) {
        g_autofree char *date = g_match_info_expand_references(match, "\\1-\\2-\\3", NULL);
        g_autofree char *minutes = g_match_info_expand_references(match, "\\4", NULL);
        g_autofree char *seconds = g_match_info_expand_references(match, "\\5", NULL);
        g_autofree char *zone = g_match_info_expand_references(match, "\\6", NULL);
        full = g_strconcat(date, "T", *minutes ? minutes : "00:00", *seconds ? seconds : ":00",
                           g_ascii_isalpha(*zone) ? "Z" : zone, NULL);
    } else {
        full = g_ascii_strup(text, -1);
    }
    g_autoptr(GTimeZone) local = g_time_zone_new_local();
    return g_date_time_new_from_iso8601(full, local);
}

/* In a URL, the + of "16:30+02:00" arrives as a space. */
static void restore_plus(char *text)
{
    if (g_regex_match_simple("\\d[t ]\\d\\d:[\\d:.,]+ \\d\\d:?\\d\\d$", text, G_REGEX_RAW, 0))
        *strrchr(text, ' ') = '+';
}

static bool parse_any_time(char *text, uint64_t now_ns, long double *time_ns)
{
    if (strcmp(text, "now") == 0) {
        *time_ns = now_ns;
        return true;
    }
    /* 20260301 is a date: as epoch seconds it would quietly select all time since 1970. */
    g_autofree char *midnight = g_regex_match_simple("^20\\d{6}$", text, G_REGEX_RAW, 0)
                                    ? g_strconcat(text, "t000000", NULL)
                                    : NULL;
    if (!midnight && is_number(text + (*text == '@')))
        return sum_duration(text + (*text == '@'), time_ns);

    restore_plus(text);
    g_autoptr(GDateTime) date = parse_iso8601(midnight ? midnight : text);
    if (date) {
        *time_ns = (long double)g_date_time_to_unix(date) * NS_PER_SECOND +
                   (long double)g_date_time_get_microsecond(date) * NS_PER_US;
        return true;
    }

    if (g_str_has_suffix(text, " ago"))
        text[strlen(text) - strlen(" ago")] = '\0';
    text += g_str_has_prefix(text, "now-") ? strlen("now-") : *text == '-';
    long double ago_ns;
    if (!sum_duration(text, &ago_ns))
        return false;
    *time_ns = now_ns - ago_ns;
    return true;
}

bool time_parse(const char *text, uint64_t now_ns, uint64_t *time_ns, GError **error)
{
    g_autofree char *clean = g_strstrip(g_ascii_strdown(text, -1));
    long double parsed_ns;
    if (!parse_any_time(clean, now_ns, &parsed_ns))
        return fail(error, ERROR_USAGE,
                    "'%s' is not a time; give a time ago (15m, 2h), ISO 8601 with the year first "
                    "(2026-03-01T14:30:00Z) or epoch seconds",
                    text);
    if (parsed_ns > TIME_MAX_NS)
        return fail(error, ERROR_USAGE,
                    "'%s' is after the year 2262; give epoch times in seconds, not milliseconds",
                    text);
    *time_ns = parsed_ns < 0 ? 0 : (uint64_t)parsed_ns;
    return true;
}

char *time_format(uint64_t time_ns)
{
    g_autoptr(GDateTime) date = g_date_time_new_from_unix_utc((gint64)(time_ns / NS_PER_SECOND));
    return g_date_time_format_iso8601(date);
}

char *duration_format(uint64_t duration_ns)
{
    if (duration_ns == 0)
        return g_strdup("0s");
    size_t unit = 1; /* Days read better than weeks. */
    while (duration_ns < units[unit].size_ns)
        unit++;
    double count = (double)duration_ns / (double)units[unit].size_ns;
    return g_strdup_printf("%g%s", count < 10 ? round(count * 10) / 10 : round(count),
                           units[unit].names[0]);
}

void clock_cond_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool clock_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline_ns)
{
    const struct timespec deadline = { .tv_sec = (time_t)(deadline_ns / NS_PER_SECOND),
                                       .tv_nsec = (long)(deadline_ns % NS_PER_SECOND) };
    return pthread_cond_timedwait(condition, lock, &deadline) == 0;
}
