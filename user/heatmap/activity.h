/* Prefixes against time: the daemons' timelines as one small grid of rates. */
#pragma once

#include <jansson.h>

#include "heatmap/redact.h"

#define ACTIVITY_KINDS 4

/*
 * From an array of replies to TIMELINE: {step_ms, steps, span, kinds, bands, rows}. A row is
 * {label, rates}, with an array of events a second, oldest first, for each kind. The busiest
 * prefixes get a row each and the others share one.
 */
json_t *activity_json(const json_t *timelines, struct redactor *redactor);
