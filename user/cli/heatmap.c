/* keyheat heatmap: every key's heat, as rows, a page or a picture. */
#include <limits.h>
#include <stdio.h>

#include "base/outfile.h"
#include "base/text.h"
#include "cli/keyspace.h"
#include "report/listing.h"

struct job {
    const struct cli_args *args;
    struct keyspace keyspace;
    struct outfile *file;
    struct redactor *redactor; /* null: names are shown */
};

struct rows_out {
    struct outfile *file;
    struct listing *listing;
    sds line;
};

static int write_row(void *context, const struct heat_row *row, struct error *error)
{
    struct rows_out *out = context;

    sdsclear(out->line);
    out->line = listing_append_row(out->listing, out->line, row);
    return outfile_write(out->file, out->line, sdslen(out->line), error);
}

static bool write_rows(struct job *job, enum listing_format format)
{
    struct rows_out out = {job->file, listing_open(format, job->redactor), NULL};
    struct error error;

    out.line = listing_append_header(out.listing, must(sdsempty()));
    outfile_write(out.file, out.line, sdslen(out.line), &error);

    bool good = keyspace_read(&job->keyspace, write_row, &out);
    listing_close(out.listing);
    sdsfree(out.line);
    return good;
}

static bool write_csv(struct job *job)
{
    return write_rows(job, LISTING_CSV);
}

static bool write_jsonl(struct job *job)
{
    return write_rows(job, LISTING_JSONL);
}

static const struct format {
    const char *extension;
    bool (*write)(struct job *job); /* says what is wrong itself, or leaves it to the commit */
} formats[] = {
    {".csv", write_csv},
    {".csv.gz", write_csv},
    {".jsonl", write_jsonl},
    {".jsonl.gz", write_jsonl},
};

static const struct format *format_of(const char *path)
{
    size_t len = strlen(path);

    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        size_t tail = strlen(formats[i].extension);

        if (len >= tail && strcasecmp(path + len - tail, formats[i].extension) == 0)
            return &formats[i];
    }
    return NULL;
}

static void print_summary(const struct job *job, const char *path)
{
    const struct keyspace *keyspace = &job->keyspace;
    sds shown = text_append_key(must(sdsempty()), bytes_of(path));

    if (cli_value(job->args, "json")) {
        json_t *summary = json_pack("{ss sI sI}", "file", shown, "keys", (json_int_t)keyspace->rows,
                                    "bytes", (json_int_t)keyspace->bytes);

        cli_print_json(summary);
        json_decref(summary);
    } else {
        fprintf(stderr, "Wrote %s: %s key%s, %s of the server's memory\n", shown,
                text_count(keyspace->rows).text, keyspace->rows == 1 ? "" : "s",
                text_size(keyspace->bytes).text);
    }
    sdsfree(shown);
}

static enum exit_status write_file(struct job *job, const struct format *format, const char *path)
{
    struct error error;

    job->file = outfile_open(path, &error);
    if (!job->file)
        return cli_failed("%s", error.text);
    if (!format->write(job)) {
        outfile_discard(job->file);
        return EXIT_FAILED;
    }
    if (outfile_commit(job->file, &error) < 0)
        return cli_failed("%s", error.text);
    print_summary(job, path);
    return EXIT_DONE;
}

static enum exit_status run(const struct cli_args *args)
{
    const char *path = cli_value(args, "output");
    const struct format *format = path ? format_of(path) : NULL;
    struct job job = {.args = args};
    enum exit_status status = EXIT_FAILED;
    long long db = -1;

    if (!format)
        return cli_usage(args, "-o needs a file that ends in .csv, .jsonl, .csv.gz or .jsonl.gz");
    if (!cli_integer(args, "db", 0, INT_MAX, &db))
        return EXIT_USAGE;
    if (cli_value(args, "redact"))
        job.redactor = redactor_open();
    if (keyspace_open(&job.keyspace, args, db, cli_value(args, "match")))
        status = write_file(&job, format, path);
    keyspace_close(&job.keyspace);
    redactor_close(job.redactor);
    return status;
}

static const struct cli_option options[] = {
    {"output", 'o', "FILE", "ends in .csv or .jsonl (either with .gz)"},
    {"match", 0, "GLOB", "only the keys that match, as in KEYS"},
    {"db", 0, "N", "only this database"},
    {"redact", 0, NULL, "replace key names and prefixes with stand-ins"},
    {0},
};

static const struct cli_command heatmap_command = {
    .name = "heatmap",
    .position = 55,
    .summary = "Write every key's heat to a file",
    .example = "keyheat heatmap -o heat.csv --match 'user:*'",
    .takes = TAKES_CONTROL | TAKES_JSON,
    .options = options,
    .run = run,
};
CLI_COMMAND(heatmap_command);
