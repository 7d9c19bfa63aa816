#include "trace/commands.h"

#include <ctype.h>

#define SECONDS 1000

/* Each entry names all the commands that have its shape, between spaces. */
static const struct traced_command shapes[] = {
    {" get getex getdel getrange substr strlen getbit bitcount bitpos bitfield_ro dump hget hmget "
     "hgetall hgetex hkeys hvals hlen hexists hstrlen hscan hrandfield lrange lindex llen lpos "
     "smembers sismember smismember scard srandmember sscan zrange zrevrange zrangebyscore "
     "zrevrangebyscore zrangebylex zrevrangebylex zscore zmscore zrank zrevrank zcard zcount "
     "zlexcount zscan zrandmember xrange xrevrange xlen geopos geodist geohash geosearch sort "
     "sort_ro json.get ",
     EVENT_READ, 0, 0, 0, 0},
    {" set setnx getset ", EVENT_WRITE, 0, 1, 0, 0},
    {" mget touch sinter sunion sdiff pfcount ", EVENT_READ, 1, 0, 0, 0},
    {" setex ", EVENT_WRITE, 0, 2, 2, SECONDS},
    {" psetex restore ", EVENT_WRITE, 0, 2, 2, 1},
    {" mset msetnx ", EVENT_WRITE, 2, 1, 0, 0},
    {" del unlink ", EVENT_DELETE, 1, 0, 0, 0},
    {" expire ", EVENT_EXPIRE, 0, 0, 2, SECONDS},
    {" pexpire ", EVENT_EXPIRE, 0, 0, 2, 1},
    {" expireat ", EVENT_EXPIRE, 0, 0, 2, -SECONDS},
    {" pexpireat ", EVENT_EXPIRE, 0, 0, 2, -1},
    {" persist ", EVENT_EXPIRE, 0, 0, 0, 0},
    {" incr decr incrby decrby incrbyfloat append setrange setbit bitfield hset hsetnx hmset hdel "
     "hincrby hincrbyfloat lpush rpush lpushx rpushx lpop rpop lset lrem ltrim linsert sadd srem "
     "spop zadd zrem zincrby zpopmin zpopmax zremrangebyscore zremrangebyrank zremrangebylex xadd "
     "xdel xtrim pfadd geoadd json.set ",
     EVENT_GROW, 0, 1, 0, 0},
};

static const char idle[] =
    " ping select auth hello info client config command multi exec discard watch unwatch eval "
    "evalsha eval_ro evalsha_ro fcall fcall_ro script function exists type ttl pttl object memory "
    "scan keys dbsize time echo quit publish subscribe psubscribe unsubscribe slowlog latency "
    "cluster replconf monitor ";

static bool is_listed(const char *list, struct bytes name)
{
    char word[32] = " ";

    if (name.len > sizeof(word) - 3)
        return false;
    for (size_t i = 0; i < name.len; i++) {
        if (!isgraph((unsigned char)name.data[i]))
            return false;
        word[i + 1] = (char)tolower((unsigned char)name.data[i]);
    }
    word[name.len + 1] = ' ';
    return strstr(list, word);
}

const struct traced_command *traced_command_find(struct bytes name)
{
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        if (is_listed(shapes[i].names, name))
            return &shapes[i];
    return NULL;
}

bool traced_command_is_idle(struct bytes name)
{
    return is_listed(idle, name);
}
