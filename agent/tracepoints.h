/* Finding tracepoints by name in tracefs, which need not be mounted. */
#pragma once

#include "common/base/error.h"

#include <stdint.h>

/* The name and the text of its format, which may be NULL, are borrowed for the call. */
typedef void tracepoint_found(void *context, const char *name, uint64_t id, const char *format);

/* Calls back for each tracepoint that "SYSTEM:NAME", a glob, matches. No match is an error. */
bool tracepoints_find(const char *pattern, tracepoint_found *found, void *context, GError **error);

/* 0 if there is none of this name. */
uint64_t tracepoints_id(const char *name);
/* A file at the top of tracefs, or NULL. The caller frees it. */
char *tracepoints_read(const char *file);

/* Opens tracefs once and for all, if it can, so that later lookups need no right to mount it. */
void tracepoints_keep_open(void);
