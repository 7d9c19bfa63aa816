#include "trace/input.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

#define CHUNK       (128U << 10)
#define QUOTED_PART 40

void input_open(struct input *input, int fd, struct error *error)
{
    *input = (struct input){
        .file = must(gzdopen(fd, "rb")),
        .buffer = must(malloc(CHUNK)),
        .capacity = CHUNK,
        .line_end = '\n',
        .error = error,
    };
    gzbuffer(input->file, CHUNK / 2);
}

void input_close(struct input *input)
{
    gzclose(input->file);
    free(input->buffer);
}

static void read_more(struct input *input)
{
    int got = gzread(input->file, input->buffer + input->end, input->capacity - input->end);
    int cause = errno, status = Z_OK;

    if (got > 0) {
        input->end += got;
        return;
    }
    input->ended = true;
    gzerror(input->file, &status);
    if (status == Z_ERRNO)
        input->code = fail(input->error, cause, "%s", strerror(cause));
    else if (status != Z_OK)
        input->code = fail(input->error, EIO, "the gzip data is %s; copy the file again",
                           status == Z_BUF_ERROR ? "cut short" : "damaged");
}

struct bytes input_peek(struct input *input, size_t wanted)
{
    if (input->end - input->start < wanted && !input->ended) {
        memmove(input->buffer, input->buffer + input->start, input->end - input->start);
        input->end -= input->start;
        input->start = 0;
        RESERVE(input->buffer, input->capacity, wanted);
        while (input->end < wanted && !input->ended)
            read_more(input);
    }
    return (struct bytes){input->buffer + input->start, input->end - input->start};
}

void input_skip(struct input *input, size_t bytes)
{
    input->start += bytes;
}

bool input_line(struct input *input, struct bytes *line)
{
    struct bytes rest = input_peek(input, 1);
    const char *end;

    input->line++;
    while (!(end = memchr(rest.data, input->line_end, rest.len)) && !input->ended) {
        if (rest.len >= INPUT_MAX_LINE)
            return input_refuse(input, "longer than %u MiB", INPUT_MAX_LINE >> 20);
        rest = input_peek(input, MIN(2 * rest.len, INPUT_MAX_LINE));
    }
    if (!rest.len || input->code)
        return false;
    *line = (struct bytes){rest.data, end ? (size_t)(end - rest.data) : rest.len};
    input->unterminated = !end;
    input_skip(input, line->len + (end != NULL));
    while (line->len && line->data[line->len - 1] == '\r')
        line->len--;
    return true;
}

bool input_refuse(struct input *input, const char *format, ...)
{
    char reason[sizeof(input->error->text)];
    va_list arguments;

    if (input->code)
        return false;
    va_start(arguments, format);
    vsnprintf(reason, sizeof(reason), format, arguments);
    va_end(arguments);
    input->code =
        fail(input->error, EINVAL, "line %llu: %s", (unsigned long long)input->line, reason);
    return false;
}

bool input_refuse_field(struct input *input, const char *what, struct bytes field, const char *why)
{
    sds shown =
        text_append_key(sdsempty(), (struct bytes){field.data, MIN(field.len, QUOTED_PART)});

    input_refuse(input, "%s \"%s%s\" %s", what, shown, field.len > QUOTED_PART ? "..." : "", why);
    sdsfree(shown);
    return false;
}
