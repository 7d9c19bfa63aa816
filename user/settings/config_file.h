/* Files of redis.conf syntax. */
#pragma once

#include "settings/settings.h"

#define CONFIG_MAX_BYTES (4 << 20)

/* What was met on the way through a file and its includes. */
struct config_survey {
    bool shared;                  /* the server reads this file too, by the look of it */
    bool needs_mark;              /* only its marked lines tell so, and excuse its unknown ones */
    bool included[SETTING_COUNT]; /* an included file gives this setting */
    struct error ignored;         /* unless empty: the first unknown directive of a shared file */
};

/* Applies the file to `settings`, which after a failure is fit only to be freed. */
int config_load(struct settings *settings, const char *path, struct config_survey *survey,
                struct error *error);
/* The same, for the text of a file that is already read. */
int config_load_text(struct settings *settings, const char *path, struct bytes text,
                     struct config_survey *survey, struct error *error);

/* The whole file, or null. */
sds config_read(const char *path, struct error *error);
/* Takes the next line, with its ending, off `rest`. */
struct bytes config_take_line(struct bytes *rest);

/* The text of the file at `path`, changed as little as will make it give `settings`; or null. */
sds config_rewritten(const struct settings *settings, const char *path, struct bytes text,
                     struct error *error);
/* Replaces the file in one step, keeping its owner and mode. */
int config_rewrite(const struct settings *settings, const char *path, struct error *error);
