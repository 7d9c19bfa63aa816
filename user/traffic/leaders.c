#include "traffic/leaders.h"

/* Sorting only when half as many again have gathered keeps an offer cheap. */
static void trim(struct leaders *leaders)
{
    rows_rank(&leaders->rows, BY_SIZE, leaders->limit);
    if (leaders->rows.count == leaders->limit)
        leaders->floor = leaders->rows.at[leaders->limit - 1].values[BY_SIZE];
}

void leaders_offer(struct leaders *leaders, uint64_t hash, int db, struct bytes name, double score)
{
    if (score <= leaders->floor)
        return;
    for (size_t i = 0; i < leaders->rows.count; i++) {
        if (leaders->rows.at[i].hash == hash) {
            leaders->rows.at[i].values[BY_SIZE] = score;
            return;
        }
    }
    rows_add(&leaders->rows, hash, db, name, false)->values[BY_SIZE] = score;
    if (leaders->rows.count > leaders->limit + leaders->limit / 2)
        trim(leaders);
}

static void copy_rows(struct rows *to, const struct rows *from, bool with_scores)
{
    for (size_t i = 0; i < from->count; i++) {
        const struct row *row = &from->at[i];
        struct row *copy = rows_add(to, row->hash, row->db, row_name(row), row->cut);

        if (with_scores)
            copy->values[BY_SIZE] = row->values[BY_SIZE];
    }
}

void leaders_list(const struct leaders *leaders, struct rows *rows)
{
    copy_rows(rows, &leaders->rows, false);
}

void leaders_replace(struct leaders *leaders, const struct rows *rows)
{
    leaders_clear(leaders);
    copy_rows(&leaders->rows, rows, true);
    trim(leaders);
}

void leaders_clear(struct leaders *leaders)
{
    rows_free(&leaders->rows);
    leaders->floor = 0;
}
