#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>
#undef fail /* base/error.h has a function of that name */

#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

#include "settings/config_file.h"

static char directory[32];
static struct settings settings;
static struct config_survey survey;
static struct error error;

static int enter_directory(void **state)
{
    (void)state;
    snprintf(directory, sizeof(directory), "/tmp/keyheat-XXXXXX");
    settings_init(&settings);
    return !mkdtemp(directory) || chdir(directory);
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *place)
{
    (void)file, (void)type, (void)place;
    return remove(path);
}

static int leave_directory(void **state)
{
    (void)state;
    settings_free(&settings);
    return chdir("/") || nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");

    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static int load_path(const char *path)
{
    settings_free(&settings);
    settings_init(&settings);
    return config_load(&settings, path, &survey, &error);
}

static int load(const char *text)
{
    put("k.conf", text);
    return load_path("k.conf");
}

static void set(const char *name, const char *value)
{
    const struct bytes pair[] = {bytes_of(name), bytes_of(value)};

    assert_int_equal(settings_set(&settings, 2, pair, &error), 0);
}

static void assert_rewritten(const char *expected)
{
    assert_int_equal(config_rewrite(&settings, "k.conf", &error), 0);
    sds text = config_read("k.conf", &error);
    assert_string_equal(text, expected);
    sdsfree(text);
}

static void files_as_people_save_them_mean_the_same(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "maxmemory 5mb",
        "maxmemory \"\\x35mb\"\n",
        "\t MAXMEMORY\t'5MB' \n",
        "\xef\xbb\xbfmaxmemory 5mb\r\n",
        "\xef\xbb\xbf# it's a title\r\n\r\n  # more\r\nmaxmemory 5mb\r\n",
        "# old line ends\rmaxmemory 5mb\r",
        "maxmemory 1mb\nmaxmemory 5mb\n",
        "port 1\nprotected-mode no\nmaxmemory-clients 5%\nmod.opt 1\n#keyheat: maxmemory 5mb\n",
    };

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_int_equal(load(texts[i]), 0);
        assert_int_equal(settings.maxmemory, 5 << 20);
        assert_true(settings.maxmemory_named && !settings.policy_named);
        assert_string_equal(survey.ignored.text, "");
    }
}

static void errors_name_file_line_and_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"maxmemory 5mb # c", "maxmemory: wrong number of arguments"},
        {"maxmemory", "maxmemory: wrong number of arguments"},
        {"maxmemory \"\"", "maxmemory: argument must be a memory value"},
        {"maxmemory x\nmaxmemory 1", "maxmemory: argument must be a memory value"},
        {"requirepass \"secret", "Unbalanced quotes"},
        {"maxmemory=5mb", "bad directive 'maxmemory'; did you mean: maxmemory SIZE"},
        {"max-memory 5mb\nport 1", "bad directive 'max-memory'; did you mean: maxmemory SIZE"},
        {"protcet a:*\nport 1", "bad directive 'protcet'; did you mean: protect "},
        {"protect_db 1\nport 1", "bad directive 'protect_db'; did you mean: protect-db "},
        {"protect a:* # logins", "protect: a comment needs a line of its own"},
        {"protect 'a b' c", "protect: quote the whole list"},
        {"quota a:*", "quota: "},
        {"nope 1", "unknown directive 'nope'"},
        {"#keyheat: port 1", "unknown setting 'port'"},
        {"include nope.conf", "can't open config file 'nope.conf'"},
        {"include k.conf", "too many includes"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[128];

        snprintf(text, sizeof(text), "# one\r\n\n%s\n", cases[i][0]);
        assert_int_not_equal(load(text), 0);
        assert_null(strstr(error.text, "secret"));
        error.text[snprintf(text, sizeof(text), "k.conf, line 3: %s", cases[i][1])] = '\0';
        assert_string_equal(error.text, text);
    }
}

static void an_unknown_name_in_a_servers_file_is_pointed_out(void **state)
{
    (void)state;
    assert_int_equal(load("port 1\nfrom-the-future yes\n"), 0);
    assert_string_equal(survey.ignored.text, "k.conf, line 2: unknown directive 'from-the-future'");
}

static void includes_apply_in_place(void **state)
{
    (void)state;
    mkdir("etc", 0700);
    put("etc/a.inc", "maxmemory 1\nlfu-log-factor 1\nlfu-decay-time 7\n");
    put("etc/b.inc", "maxmemory 2\n");
    put("etc/main.conf", "maxmemory 3\ninclude *.inc\ninclude none*\nlfu-log-factor 4\n");
    assert_int_equal(load_path("etc/main.conf"), 0);
    assert_int_equal(settings.maxmemory, 2);
    assert_int_equal(settings.lfu.log_factor, 4);
    assert_int_equal(settings.lfu.decay_minutes, 7);

    put("etc/b.inc", "\nmaxmemory-samples 65\n");
    assert_int_not_equal(load("include etc/*.inc\n"), 0);
    assert_string_equal(error.text, "etc/b.inc, line 2: maxmemory-samples: argument must be "
                                    "between 1 and 64 inclusive");
}

static void lines_of_a_list_add_up(void **state)
{
    (void)state;
    assert_int_equal(load("protect old\nprotect ''\nprotect a:* b:*\nprotect \"c:* d:*\"\n"), 0);
    assert_string_equal(settings.rule_text.protect, "a:* b:* c:* d:*");
    assert_non_null(rules_judge(settings.rules, 0, bytes_of("a:1")).protect);
    assert_null(rules_judge(settings.rules, 0, bytes_of("old")).protect);
}

static void too_many_rules_are_refused_at_their_line(void **state)
{
    sds text = sdsempty();

    (void)state;
    for (int i = 0; i < 100000; i++)
        text = sdscatfmt(text, "protect p%i\n", i);
    assert_int_not_equal(load(text), 0);
    assert_non_null(strstr(error.text, "line 4097: more than 4096 rules"));
    sdsfree(text);
}

static void what_is_no_config_file_is_refused(void **state)
{
    (void)state;
    assert_int_not_equal(load_path("."), 0);
    put("big", "");
    assert_int_equal(truncate("big", 1LL << 32), 0);
    assert_int_not_equal(load_path("big"), 0);
    assert_non_null(strstr(error.text, "over the limit"));
    assert_int_equal(truncate("big", 10), 0);
    assert_int_not_equal(load_path("big"), 0);
    assert_non_null(strstr(error.text, "UTF-8"));
}

static void rewrite_changes_only_what_differs(void **state)
{
    (void)state;
    load("\xef\xbb\xbf# top\r\nmaxmemory 1mb\r\nLFU-log-factor  '3'\r\nmaxmemory 2mb\r\n# end");
    set("maxmemory", "3072kb");
    set("protect", "a:* \"b c\"");
    assert_rewritten("\xef\xbb\xbf# top\r\nmaxmemory 3mb\r\nLFU-log-factor  '3'\r\n# end\r\n"
                     "protect \"a:* \\\"b c\\\"\"\r\n");
}

static void rewrite_leaves_out_what_mirrors_the_server(void **state)
{
    (void)state;
    load("");
    settings.maxmemory = 1000;
    settings.policy = policy_find(bytes_of("allkeys-lru"));
    assert_rewritten("");
    set("maxmemory", "0");
    assert_rewritten("maxmemory 0\n");
}

static void rewrite_hides_from_the_server_what_it_would_refuse(void **state)
{
    (void)state;
    load("maxmemory-policy allkeys-lru\nport 1\n");
    set("maxmemory-policy", "allkeys-heat");
    set("dry-run", "yes");
    assert_rewritten("maxmemory-policy allkeys-lru\nport 1\n"
                     "#keyheat: maxmemory-policy allkeys-heat\n#keyheat: dry-run yes\n");
    set("maxmemory-policy", "allkeys-lfu");
    assert_rewritten("maxmemory-policy allkeys-lfu\nport 1\n#keyheat: dry-run yes\n");
}

static void rewrite_has_the_last_word_over_includes(void **state)
{
    (void)state;
    put("more", "maxmemory 2\nprotect b\n");
    load("maxmemory 1\nprotect a\ninclude more\n");
    set("maxmemory", "3");
    set("protect", "c");
    assert_rewritten("include more\nmaxmemory 3\nprotect \"\"\nprotect c\n");
}

static void rewrite_keeps_a_link_and_a_mode_and_spares_a_broken_file(void **state)
{
    (void)state;
    struct stat file;

    put("real", "");
    chmod("real", 0640);
    assert_int_equal(symlink("real", "k.conf"), 0);
    set("probe", "batch");
    assert_rewritten("probe batch\n");
    assert_true(!lstat("k.conf", &file) && S_ISLNK(file.st_mode));
    assert_true(!stat("real", &file) && (file.st_mode & ACCESSPERMS) == 0640);

    put("real", "probe 'half\n");
    assert_int_not_equal(config_rewrite(&settings, "k.conf", &error), 0);
    assert_true(!stat("real", &file) && file.st_size == 12);
}

#define IN_DIRECTORY(test) cmocka_unit_test_setup_teardown(test, enter_directory, leave_directory)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_DIRECTORY(files_as_people_save_them_mean_the_same),
        IN_DIRECTORY(errors_name_file_line_and_cause),
        IN_DIRECTORY(an_unknown_name_in_a_servers_file_is_pointed_out),
        IN_DIRECTORY(includes_apply_in_place),
        IN_DIRECTORY(lines_of_a_list_add_up),
        IN_DIRECTORY(too_many_rules_are_refused_at_their_line),
        IN_DIRECTORY(what_is_no_config_file_is_refused),
        IN_DIRECTORY(rewrite_changes_only_what_differs),
        IN_DIRECTORY(rewrite_leaves_out_what_mirrors_the_server),
        IN_DIRECTORY(rewrite_hides_from_the_server_what_it_would_refuse),
        IN_DIRECTORY(rewrite_has_the_last_word_over_includes),
        IN_DIRECTORY(rewrite_keeps_a_link_and_a_mode_and_spares_a_broken_file),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
