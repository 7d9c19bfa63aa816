/* The connection, against a scripted peer on a Unix socket. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "server/conn.h"

#include <cmocka.h>

struct pair {
    struct conn *conn;
    int peer;
};

static int open_pair(void **state)
{
    static struct pair pair;
    char directory[] = "/tmp/keyheat-XXXXXX";
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct error error;
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);

    snprintf(address.sun_path, sizeof(address.sun_path), "%s/s", mkdtemp(directory));
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof(address)), 0);
    listen(listener, 1);
    pair.conn = conn_open_unix(address.sun_path, &error);
    assert_non_null(pair.conn);
    pair.peer = accept(listener, NULL, NULL);
    close(listener);
    unlink(address.sun_path);
    rmdir(directory);
    conn_set_timeout(pair.conn, 60000);
    *state = &pair;
    return 0;
}

static int close_pair(void **state)
{
    struct pair *pair = *state;

    conn_close(pair->conn);
    close(pair->peer);
    return 0;
}

static void answer(const struct pair *pair, const char *text)
{
    assert_int_equal(write(pair->peer, text, strlen(text)), strlen(text));
}

static void expect_sent(const struct pair *pair, const char *text)
{
    char sent[512] = {0};

    recv(pair->peer, sent, sizeof(sent) - 1, MSG_DONTWAIT);
    assert_string_equal(sent, text);
}

#define SELECT_3 "*2\r\n$6\r\nSELECT\r\n$1\r\n3\r\n"
#define PTTL_K   "*2\r\n$4\r\nPTTL\r\n$1\r\nk\r\n"
#define UNLINK_K "*2\r\n$6\r\nUNLINK\r\n$1\r\nk\r\n"

static void words_are_sent_as_hiredis_would(void **state)
{
    struct pair *pair = *state;
    const char *words[] = {"ECHO", "", "123456789", "0123456789", "a\r\nb"};
    struct bytes argv[COUNT_OF(words)];
    char *expected;

    for (size_t i = 0; i < COUNT_OF(words); i++)
        argv[i] = bytes_of(words[i]);
    conn_select(pair->conn, 0);
    conn_queue(pair->conn, COUNT_OF(argv), argv);
    expect_sent(pair, "");
    conn_flush(pair->conn);
    redisFormatCommandArgv(&expected, COUNT_OF(words), words, NULL);
    expect_sent(pair, expected);
    redisFreeCommand(expected);
}

static void a_write_never_follows_a_failed_select(void **state)
{
    struct pair *pair = *state;

    conn_select(pair->conn, 3);
    conn_queuef(pair->conn, "PTTL k");
    conn_queuef(pair->conn, "UNLINK k");
    answer(pair, "-BUSY a script runs\r\n:5\r\n");
    conn_flush(pair->conn);
    assert_null(conn_reply(pair->conn));
    assert_non_null(strstr(conn_failure(pair->conn), "BUSY"));
    expect_sent(pair, SELECT_3 PTTL_K);
}

static void a_select_behind_other_replies_is_confirmed_in_its_turn(void **state)
{
    struct pair *pair = *state;

    conn_queuef(pair->conn, "PTTL k");
    conn_select(pair->conn, 3);
    conn_queuef(pair->conn, "UNLINK k");
    conn_select(pair->conn, 3);
    conn_flush(pair->conn);
    expect_sent(pair, PTTL_K SELECT_3);
    answer(pair, "$4\r\nname\r\n+OK\r\n");
    const redisReply *first = conn_reply(pair->conn);
    conn_flush(pair->conn);
    assert_string_equal(first->str, "name");
    expect_sent(pair, UNLINK_K);
    answer(pair, ":1\r\n");
    assert_int_equal(conn_reply(pair->conn)->integer, 1);
}

static void a_select_by_hand_is_not_forgotten(void **state)
{
    struct pair *pair = *state;

    conn_queuef(pair->conn, "select %d", 3);
    conn_flush(pair->conn);
    expect_sent(pair, "*2\r\n$6\r\nselect\r\n$1\r\n3\r\n");
    conn_select(pair->conn, 0);
    conn_flush(pair->conn);
    expect_sent(pair, "*2\r\n$6\r\nSELECT\r\n$1\r\n0\r\n");
}

/* Like a server that reads no further until its replies are taken. */
static void *echo(void *peer)
{
    char data[1000];
    ssize_t got;

    while ((got = read(*(int *)peer, data, sizeof(data))) > 0)
        if (send(*(int *)peer, data, (size_t)got, MSG_NOSIGNAL) != got)
            break;
    return NULL;
}

static void a_huge_pipeline_does_not_deadlock(void **state)
{
    enum {
        COMMANDS = 20000,
        LONGEST = 300000
    };
    struct pair *pair = *state;
    char *zeros = calloc(1, LONGEST);
    pthread_t thread;

    pthread_create(&thread, NULL, echo, &pair->peer);
    for (size_t i = 0; i < COMMANDS; i++) {
        struct bytes argv[] = {{(char *)&i, sizeof(i)}, {zeros, i % 5000 ? i % 200 : LONGEST}};

        conn_queue(pair->conn, 2, argv);
    }
    conn_flush(pair->conn);
    for (size_t i = 0; i < COMMANDS; i++) {
        const redisReply *reply = conn_reply(pair->conn);

        assert_int_equal(reply->elements, 2);
        assert_memory_equal(reply->element[0]->str, &i, sizeof(i));
        assert_int_equal(reply->element[1]->len, i % 5000 ? i % 200 : LONGEST);
    }
    shutdown(pair->peer, SHUT_RDWR);
    pthread_join(thread, NULL);
    free(zeros);
}

static void the_first_failure_is_kept_and_raises_no_signal(void **state)
{
    struct pair *pair = *state;

    shutdown(pair->peer, SHUT_RDWR);
    assert_null(conn_call(pair->conn, "PING"));
    conn_fail(pair->conn, "a later one");
    assert_null(conn_call(pair->conn, "PING"));
    assert_string_equal(conn_failure(pair->conn), "the connection was closed");
}

static void half_a_reply_times_out(void **state)
{
    struct pair *pair = *state;

    answer(pair, "*2\r\n:1\r\n");
    conn_set_timeout(pair->conn, 10);
    assert_null(conn_call(pair->conn, "PING"));
    assert_string_equal(conn_failure(pair->conn), "no answer for 0.01 s");
}

static void another_protocol_is_a_failure(void **state)
{
    struct pair *pair = *state;

    answer(pair, "HTTP/1.1 400 Bad Request\r\n");
    assert_null(conn_call(pair->conn, "PING"));
    assert_non_null(strstr(conn_failure(pair->conn), "not RESP"));
}

#define ON_A_PAIR(test) cmocka_unit_test_setup_teardown(test, open_pair, close_pair)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_A_PAIR(words_are_sent_as_hiredis_would),
        ON_A_PAIR(a_write_never_follows_a_failed_select),
        ON_A_PAIR(a_select_behind_other_replies_is_confirmed_in_its_turn),
        ON_A_PAIR(a_select_by_hand_is_not_forgotten),
        ON_A_PAIR(a_huge_pipeline_does_not_deadlock),
        ON_A_PAIR(the_first_failure_is_kept_and_raises_no_signal),
        ON_A_PAIR(half_a_reply_times_out),
        ON_A_PAIR(another_protocol_is_a_failure),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
