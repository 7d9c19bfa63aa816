/* Traces as tables: `key`, `key,size`, or any columns under a header that names them. */
#include <csv.h>
#include <ctype.h>
#include <stdlib.h>

#include "trace/commands.h"
#include "trace/formats.h"

#define MAX_FIELDS    64
#define SNIFFED_LINES 32
#define TITLE_ROWS    4 /* a header may have this many rows above it */

enum column {
    COLUMN_OTHER,
    COLUMN_KEY,
    COLUMN_SIZE,
    COLUMN_KEY_SIZE,
    COLUMN_TIME,
    COLUMN_OP,
    COLUMN_TTL,
    COLUMN_DB,
    COLUMN_COUNT,
};

/* Names are compared by their letters alone. Of two for one column, the earlier here wins. */
static const struct heading {
    const char *name;
    enum column column;
    double scale; /* to bytes or milliseconds; 0: told from the first value */
} headings[] = {
    {"key", COLUMN_KEY, 1},
    {"keyname", COLUMN_KEY, 1},
    {"cachekey", COLUMN_KEY, 1},
    {"keyid", COLUMN_KEY, 1},
    {"objid", COLUMN_KEY, 1},
    {"objectid", COLUMN_KEY, 1},
    {"object", COLUMN_KEY, 1},
    {"url", COLUMN_KEY, 1},
    {"name", COLUMN_KEY, 1},
    {"id", COLUMN_KEY, 1},
    {"size", COLUMN_SIZE, 1},
    {"bytes", COLUMN_SIZE, 1},
    {"sizebytes", COLUMN_SIZE, 1},
    {"valuesize", COLUMN_SIZE, 1},
    {"valuebytes", COLUMN_SIZE, 1},
    {"objsize", COLUMN_SIZE, 1},
    {"objectsize", COLUMN_SIZE, 1},
    {"length", COLUMN_SIZE, 1},
    {"len", COLUMN_SIZE, 1},
    {"keysize", COLUMN_KEY_SIZE, 1},
    {"timems", COLUMN_TIME, 1},
    {"timestampms", COLUMN_TIME, 1},
    {"tsms", COLUMN_TIME, 1},
    {"timeus", COLUMN_TIME, 1e-3},
    {"timestampus", COLUMN_TIME, 1e-3},
    {"times", COLUMN_TIME, 1000},
    {"time", COLUMN_TIME, 0},
    {"timestamp", COLUMN_TIME, 0},
    {"ts", COLUMN_TIME, 0},
    {"op", COLUMN_OP, 1},
    {"operation", COLUMN_OP, 1},
    {"command", COLUMN_OP, 1},
    {"cmd", COLUMN_OP, 1},
    {"ttlms", COLUMN_TTL, 1},
    {"ttl", COLUMN_TTL, 1000},
    {"ttls", COLUMN_TTL, 1000},
    {"db", COLUMN_DB, 1},
};

/* Beside the server's commands: the words of recordings, and those of memcached. */
static const struct {
    const char *name;
    enum event_op op;
} operations[] = {
    {"get", EVENT_READ},      {"set", EVENT_WRITE},    {"hit", EVENT_HIT},
    {"miss", EVENT_MISS},     {"read", EVENT_READ},    {"r", EVENT_READ},
    {"gets", EVENT_READ},     {"write", EVENT_WRITE},  {"w", EVENT_WRITE},
    {"put", EVENT_WRITE},     {"add", EVENT_WRITE},    {"cas", EVENT_WRITE},
    {"replace", EVENT_WRITE}, {"prepend", EVENT_GROW}, {"delete", EVENT_DELETE},
};

struct table {
    struct trace *trace;
    struct input *input;
    char separator;
    int header_row; /* counted from 1 among the rows that are not empty; 0: none */
    uint64_t rows, requests;
    int place[COLUMN_COUNT]; /* counted from 1; 0: there is no such column */
    double scale[COLUMN_COUNT];
    int width;

    char *text; /* the fields of the current row, end to end */
    size_t room;
    size_t ends[MAX_FIELDS + 1];
    int fields, filled; /* `filled` leaves out the empty fields at the end */
    void (*take_row)(struct table *table);
    int score; /* of the separator */
};

static struct bytes field_at(const struct table *table, int place)
{
    if (place < 1 || place > table->fields)
        return bytes_of("");
    size_t start = table->ends[place - 1];
    return (struct bytes){table->text + start, table->ends[place] - start};
}

static void on_field(void *data, size_t len, void *context)
{
    struct table *table = context;

    if (table->fields == MAX_FIELDS || (!len && table->separator == ' '))
        return;
    size_t start = table->ends[table->fields++];

    RESERVE(table->text, table->room, start + len + 1);
    if (len) {
        memcpy(table->text + start, data, len);
        table->filled = table->fields;
    }
    table->ends[table->fields] = start + len;
}

static bool is_remark(const struct table *table)
{
    struct bytes first = field_at(table, 1);

    if (first.len >= 4 && table->rows == 0 && strncasecmp(first.data, "sep=", 4) == 0)
        return true;
    return first.len && first.data[0] == '#' && (first.len == 1 || first.data[1] == ' ');
}

static const struct heading *heading_of(struct bytes field)
{
    char letters[16];
    size_t count = 0;

    for (size_t i = 0; i < field.len; i++) {
        if (isdigit((unsigned char)field.data[i]) || count == sizeof(letters))
            return NULL;
        if (isalpha((unsigned char)field.data[i]))
            letters[count++] = field.data[i];
    }
    for (size_t i = 0; i < COUNT_OF(headings); i++)
        if (bytes_is((struct bytes){letters, count}, headings[i].name))
            return &headings[i];
    return NULL;
}

static bool is_number(struct bytes field)
{
    uint64_t value;

    return trace_parse_decimal(field, 1e-9, &value);
}

/* Takes the current row for the header, if it has a key column and no number. */
static bool take_header(struct table *table)
{
    const struct heading *best[COLUMN_COUNT] = {0};
    int places[COLUMN_COUNT] = {0};

    for (int place = 1; place <= table->fields; place++) {
        const struct heading *heading = heading_of(field_at(table, place));

        if (is_number(field_at(table, place)))
            return false;
        if (heading && (!best[heading->column] || heading < best[heading->column])) {
            best[heading->column] = heading;
            places[heading->column] = place;
        }
    }
    if (!best[COLUMN_KEY])
        return false;
    for (int column = 0; column < COLUMN_COUNT; column++) {
        table->place[column] = places[column];
        table->scale[column] = best[column] ? best[column]->scale : 1;
    }
    table->width = table->fields;
    return true;
}

static void on_row(int terminator, void *context)
{
    struct table *table = context;

    (void)terminator;
    if (table->filled && !table->input->code &&
        (!is_remark(table) || (!table->rows && take_header(table)))) {
        table->rows++;
        table->take_row(table);
    }
    table->fields = table->filled = 0;
}

/* Finds the header, and scores the separator: it should split rows, and set numbers free. */
static void sniff_row(struct table *table)
{
    bool has_number = false;

    for (int place = 1; place <= table->fields; place++)
        has_number |= is_number(field_at(table, place));
    table->score += table->fields > 1 ? 1 + has_number : 0;
    table->requests += has_number && table->fields > 1;
    if (table->rows <= TITLE_ROWS + 1 && !table->header_row && !table->requests &&
        (table->fields > 1 || table->rows == 1) && take_header(table)) {
        table->header_row = (int)table->rows;
        table->score += table->fields > 1 ? SNIFFED_LINES : 0;
    }
}

static inline bool read_number(struct table *table, enum column column, const char *what,
                               uint64_t *value)
{
    struct bytes field = field_at(table, table->place[column]);

    if (!field.len || trace_parse_decimal(field, table->scale[column], value))
        return true;
    if (column == COLUMN_TTL && bytes_is(field, "-1"))
        return true;
    return input_refuse_field(table->input, what, field,
                              table->requests || table->header_row
                                  ? "is not a plain number"
                                  : "is not a number; in a header, name a column \"key\"");
}

/* Seconds, unless the first time is too large for that: since 1970 it is then ms, us or ns. */
static bool read_time(struct table *table, uint64_t *time_ms)
{
    uint64_t billions = 0;

    *time_ms = table->place[COLUMN_TIME] ? table->trace->start_ms : table->requests;
    if (table->scale[COLUMN_TIME] == 0 &&
        trace_parse_decimal(field_at(table, table->place[COLUMN_TIME]), 1e-9, &billions)) {
        table->scale[COLUMN_TIME] = 1000;
        for (; billions >= 100; billions /= 1000)
            table->scale[COLUMN_TIME] /= 1000;
    }
    return read_number(table, COLUMN_TIME, "the time", time_ms);
}

static bool read_op(struct table *table, enum event_op *op)
{
    struct bytes field = field_at(table, table->place[COLUMN_OP]);

    *op = EVENT_READ;
    if (!table->place[COLUMN_OP])
        return true;
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        if (bytes_is(field, operations[i].name)) {
            *op = operations[i].op;
            return true;
        }
    }
    const struct traced_command *command = traced_command_find(field);

    if (command)
        *op = command->op;
    else if (!traced_command_is_idle(field))
        input_refuse_field(table->input, "the operation", field,
                           "is not get, set, del or another known command");
    return command;
}

static bool has_shape(struct table *table)
{
    if (!table->header_row && table->filled > 2)
        return input_refuse(table->input,
                            "%d fields; give key,size or start with a header such as time,key,size",
                            table->filled);
    if (table->filled > table->width || table->fields < table->width)
        return input_refuse(table->input, "%d field%s where %d %s expected", table->fields,
                            table->fields == 1 ? "" : "s", table->width,
                            table->width == 1 ? "is" : "are");
    return field_at(table, table->place[COLUMN_KEY]).len ||
           input_refuse(table->input, "the key is empty");
}

/* 1.839 may well be 1,839, and a row without a size a title, so neither is guessed at. */
static bool read_size(struct table *table, uint64_t *size)
{
    struct bytes field = field_at(table, table->place[COLUMN_SIZE]);
    size_t point = 0;

    while (point < field.len && field.data[point] != '.')
        point++;
    if (!field.len && !table->header_row && table->width > 1)
        return input_refuse(table->input, "the size is empty; write 0 if it is not known");
    if (point + 4 == field.len && is_number(field))
        return input_refuse_field(table->input, "the size", field,
                                  "is not a plain number of bytes");
    return read_number(table, COLUMN_SIZE, "the size", size);
}

static void read_row(struct table *table)
{
    struct trace_event event = {0};
    uint64_t db = 0, key_size = 0;

    if (table->rows <= (uint64_t)table->header_row || !has_shape(table) ||
        !read_size(table, &event.size) ||
        !read_number(table, COLUMN_KEY_SIZE, "the key size", &key_size) ||
        !read_number(table, COLUMN_TTL, "the TTL", &event.ttl_ms) ||
        !read_number(table, COLUMN_DB, "the database", &db) || !read_time(table, &event.time_ms) ||
        !read_op(table, &event.op))
        return;
    if (!event.ttl_ms && event.op == EVENT_WRITE)
        event.ttl_ms = TRACE_NO_TTL;
    event.size += event.size ? key_size : 0;
    trace_name(&event, db, field_at(table, table->place[COLUMN_KEY]));
    trace_add_line(table->trace, table->input, &event);
    table->requests++;
}

static void open_parser(struct csv_parser *parser, char separator)
{
    csv_init(parser, 0);
    csv_set_delim(parser, separator);
    csv_set_blk_size(parser, 1 << 16);
}

/* A line is a row: an open quote does not swallow the rest of the file. */
static void parse_line(struct csv_parser *parser, struct table *table, struct bytes line)
{
    csv_parse(parser, line.data, line.len, on_field, on_row, table);
    csv_fini(parser, on_field, on_row, table);
}

static struct table sniff(struct input *input, struct bytes start, char separator)
{
    struct table table = {
        .input = input,
        .separator = separator,
        .place = {[COLUMN_KEY] = 1, [COLUMN_SIZE] = 2},
        .scale = {[COLUMN_SIZE] = 1, [COLUMN_TIME] = 1},
        .width = 2,

        .take_row = sniff_row,
    };
    struct csv_parser parser;

    open_parser(&parser, separator);
    while (start.len && table.rows < SNIFFED_LINES)
        parse_line(&parser, &table, bytes_take_until(&start, input->line_end));
    csv_free(&parser);
    free(table.text);
    return table;
}

void csv_load(struct trace *trace, struct input *input, struct bytes start)
{
    struct table table = sniff(input, start, ',');
    struct csv_parser parser;

    for (const char *separator = "\t;| "; *separator; separator++) {
        struct table other = sniff(input, start, *separator);

        /* Names may hold spaces and bars, so those count only where they set a number free. */
        if (other.score > table.score && (other.header_row || 2 * other.requests >= other.rows))
            table = other;
    }
    if (!table.header_row && table.score == 0)
        table.width = 1;
    table.trace = trace;
    table.text = NULL;
    table.room = 0;
    table.take_row = read_row;
    table.rows = table.requests = 0;
    open_parser(&parser, table.separator);
    for (struct bytes line; input_line(input, &line);)
        parse_line(&parser, &table, line);
    csv_free(&parser);
    free(table.text);
}
