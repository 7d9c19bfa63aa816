/*
 * All that the page and the picture show, gathered from a stream of rows in bounded memory.
 * Totals cover every key; the keys listed by name are a selection once there are many.
 */
#pragma once

#include <jansson.h>

#include "report/heat_row.h"
#include "report/redact.h"

/* What is known beside the rows. The JSON arrays have an entry for each daemon. */
struct survey_source {
    const json_t *servers;   /* replies to HEATMAP START */
    const json_t *timelines; /* replies to TIMELINE */
    const json_t *missed;    /* replies to TOP misses */
    int db;                  /* -1: all */
    const char *match;       /* null: all */
    struct redactor *redactor;
    uint64_t wall_ms;
};

struct survey;

/* `source` must outlive it. */
struct survey *survey_open(const struct survey_source *source);
void survey_close(struct survey *survey);

void survey_add(struct survey *survey, const struct heat_row *row);
/* Ends the survey. Every name in the result is already text to show. The caller owns it. */
json_t *survey_finish(struct survey *survey);
