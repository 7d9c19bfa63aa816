#include "settings/config_file.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>

#include "base/text.h"
#include "settings/directive.h"

#define MAX_DEPTH 16
#define MAX_FILES 1000

struct loader {
    struct settings *settings;
    struct config_survey *survey;
    struct error *error;
    sds dir; /* empty, or the server's `dir` and a slash */
    int depth, files, list_lines;
    bool marked;  /* some line was */
    bool located; /* the error already names its file and line */
};

static int load_text(struct loader *loader, const char *path, struct bytes text);

sds config_read(const char *path, struct error *error)
{
    FILE *file = fopen(path, "re");
    char chunk[4096];

    if (!file) {
        fail(error, errno, "can't open config file '%s': %m", path);
        return NULL;
    }
    sds text = must(sdsempty());
    while (!feof(file) && !ferror(file) && sdslen(text) <= CONFIG_MAX_BYTES)
        text = must(sdscatlen(text, chunk, fread(chunk, 1, sizeof(chunk), file)));

    int code = ferror(file) ? fail(error, errno, "can't read config file '%s': %m", path) : 0;
    if (sdslen(text) > CONFIG_MAX_BYTES)
        code = fail(error, EFBIG, "config file '%s' is over the limit of %d MiB; check the path",
                    path, CONFIG_MAX_BYTES >> 20);
    fclose(file);
    if (code)
        sdsfree(text);
    return code ? NULL : text;
}

struct bytes config_take_line(struct bytes *rest)
{
    size_t len = 0;

    /* A lone CR ends a line too; otherwise one comment would swallow such a file. */
    while (len < rest->len && rest->data[len] != '\n' && rest->data[len] != '\r')
        len++;
    if (len + 1 < rest->len && rest->data[len] == '\r' && rest->data[len + 1] == '\n')
        len++;
    struct bytes line = {rest->data, MIN(len + 1, rest->len)};
    bytes_skip(rest, line.len);
    return line;
}

static int load_file(struct loader *loader, const char *path)
{
    if (loader->depth > MAX_DEPTH || ++loader->files > MAX_FILES)
        return fail(loader->error, ELOOP, "too many includes; does a file include itself?");

    sds text = config_read(path, loader->error);
    int code = text ? load_text(loader, path, bytes_of_sds(text)) : -EIO;
    sdsfree(text);
    return code;
}

static bool find_files(struct bytes directory, const char *pattern, glob_t *found)
{
    sds full = must(sdsnewlen(directory.data, *pattern == '/' ? 0 : directory.len));

    full = must(sdscat(full, pattern));
    bool any = glob(full, 0, NULL, found) == 0;
    sdsfree(full);
    return any;
}

/* A relative name is looked for where Redis would look, and then beside the including file. */
static int include(struct loader *loader, const char *from, const char *pattern)
{
    struct bytes beside = {from, (size_t)(basename(from) - from)};
    glob_t found = {0};
    int code = 0;

    loader->depth++;
    if (find_files(bytes_of(loader->dir), pattern, &found) || find_files(beside, pattern, &found)) {
        for (size_t i = 0; !code && i < found.gl_pathc; i++)
            code = load_file(loader, found.gl_pathv[i]);
    } else if (!strpbrk(pattern, "*?[")) {
        code = load_file(loader, pattern);
    }
    globfree(&found);
    loader->depth--;
    return code;
}

static int apply(struct loader *loader, const char *path, size_t number,
                 const struct directive *directive)
{
    const struct setting *setting = directive->setting;
    struct bytes value = bytes_of_sds(directive->value);
    struct config_survey *survey = loader->survey;

    switch (directive->kind) {
    case DIRECTIVE_SETTING:
        loader->marked |= directive->marked;
        survey->included[setting - setting_table] |= loader->depth > 0;
        if (setting_is_list(setting) && value.len && ++loader->list_lines > RULES_MAX)
            return fail(loader->error, E2BIG, "more than %d rules; use fewer, wider globs",
                        RULES_MAX);
        if (setting_assign(setting, loader->settings, value, true, loader->error))
            return fail(loader->error, EINVAL, "%s: %s", setting->name, loader->error->text);
        break;
    case DIRECTIVE_INCLUDE:
        return include(loader, path, directive->value);
    case DIRECTIVE_DIR:
        sdsclear(loader->dir);
        loader->dir = must(sdscatfmt(loader->dir, "%S/", directive->value));
        survey->shared = true;
        break;
    case DIRECTIVE_SERVER:
        survey->shared = true;
        break;
    case DIRECTIVE_UNKNOWN:
        if (!*survey->ignored.text)
            fail(&survey->ignored, EINVAL, "%s, line %zu: unknown directive '%s'", path, number,
                 directive->value);
        break;
    case DIRECTIVE_NONE:
        break;
    }
    return 0;
}

static int load_text(struct loader *loader, const char *path, struct bytes text)
{
    struct bytes rest = text_without_mark(text);
    size_t number = 0;
    int code = 0;

    while (!code && rest.len) {
        struct directive directive;

        number++;
        code = directive_parse(config_take_line(&rest), &directive, loader->error);
        if (!code)
            code = apply(loader, path, number, &directive);
        sdsfree(directive.value);
    }
    if (code && !loader->located)
        fail(loader->error, -code, "%s, line %zu: %s", path, number, loader->error->text);
    loader->located = code != 0;
    return code;
}

int config_load_text(struct settings *settings, const char *path, struct bytes text,
                     struct config_survey *survey, struct error *error)
{
    struct loader loader = {
        .settings = settings, .survey = survey, .error = error, .dir = must(sdsempty())};

    *survey = (struct config_survey){0};
    int code = load_text(&loader, path, text);
    sdsfree(loader.dir);
    if (code)
        return code;
    survey->needs_mark = *survey->ignored.text && !survey->shared;
    survey->shared |= loader.marked;
    /* In a server's file, a name that we don't know may belong to a module or a later version. */
    if (*survey->ignored.text && !survey->shared)
        return fail(error, EINVAL, "%s; `keyheat attach --help` lists the settings",
                    survey->ignored.text);
    survey->shared |=
        !strcmp(basename(path), "redis.conf") || !strcmp(basename(path), "valkey.conf");
    if (settings_compile(settings, error))
        return fail(error, EINVAL, "%s: %s", path, error->text);
    return 0;
}

int config_load(struct settings *settings, const char *path, struct config_survey *survey,
                struct error *error)
{
    sds text = config_read(path, error);

    if (!text)
        return -EIO;
    int code = config_load_text(settings, path, bytes_of_sds(text), survey, error);
    sdsfree(text);
    return code;
}
