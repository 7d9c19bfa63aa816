/* What one line of a config file means. The same file may be the server's own redis.conf. */
#pragma once

#include "settings/settings.h"

/* Starts a line that keyheat reads and that the server takes for a comment. */
#define DIRECTIVE_MARK "#keyheat:"

enum directive_kind {
    DIRECTIVE_NONE, /* blank, or a comment */
    DIRECTIVE_SETTING,
    DIRECTIVE_INCLUDE,
    DIRECTIVE_DIR, /* the server's working directory, where it looks for relative includes */
    DIRECTIVE_SERVER,
    DIRECTIVE_UNKNOWN,
};

struct directive {
    enum directive_kind kind;
    bool marked;
    const struct setting *setting;
    sds value; /* for an unknown directive, its name, escaped. The caller frees it. */
};

/* An error never repeats a value: the line may hold a password. */
int directive_parse(struct bytes line, struct directive *directive, struct error *error);
