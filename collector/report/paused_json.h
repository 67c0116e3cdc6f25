/* What agents paused to keep to their budgets, as JSON and as warnings. */
#pragma once

#include "collector/report/document.h"

/* Adds its member to an answer's `coverage`. */
void paused_describe(const struct coverage *coverage, json_t *json);
void paused_warn(const struct coverage *coverage, enum paused_kind kind,
                 struct report_output *output);
