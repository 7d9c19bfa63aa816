#include "govern/restart.h"

#include <errno.h>

#include "base/log.h"
#include "base/text.h"
#include "server/keys.h"

static bool saves_its_data(struct conn *conn)
{
    conn_queuef(conn, "CONFIG GET save");
    conn_queuef(conn, "CONFIG GET appendonly");
    const char *value = reply_setting(conn_reply(conn));
    bool snapshots = value && *value;

    value = reply_setting(conn_reply(conn));
    return snapshots || (value && !strcmp(value, "yes"));
}

void restart_judge(struct restart_risk *risk, const struct backstop *backstop,
                   const struct settings *settings, struct conn *conn)
{
    const struct server_limits *own = &backstop->original;
    bool exposed = rules_have(settings->rules, RULE_PROTECT) && !settings->dry_run &&
                   own->maxmemory && backstop_is_narrower("noeviction", own->policy);
    bool outgrows = !settings->maxmemory || settings->maxmemory > own->maxmemory;
    bool loses = exposed && outgrows && saves_its_data(conn);

    if (exposed && !risk->exposed)
        log_line("if the server restarts while keyheat is not running, its own %s can take "
                 "protected keys; put `maxmemory-policy noeviction` in its config file",
                 own->policy);
    risk->exposed = exposed;
    risk->loss.text[0] = '\0';
    /* A server over its limit evicts before it runs any command, keyheat's first one included. */
    if (loses)
        fail(&risk->loss, EINVAL,
             "after a restart the server would load more than its own maxmemory, %s, and its %s "
             "would evict protected keys at once; in the server and in its config file, raise "
             "maxmemory to keyheat's or set maxmemory-policy to noeviction",
             text_size(own->maxmemory).text, own->policy);
}
