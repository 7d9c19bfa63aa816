#include "base/privileges.h"

#include <errno.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define URGENCY 10 /* steps of niceness */

/* These stay for the daemon's life, because it must attach again when the server restarts. */
static const cap_value_t needed[] = {
    CAP_BPF,          /* programs and maps */
    CAP_PERFMON,      /* programs that read the server's memory */
    CAP_SYS_ADMIN,    /* uprobes; the network of a server in a container */
    CAP_SYS_PTRACE,   /* /proc/PID of a server that another user runs */
    CAP_DAC_OVERRIDE, /* that server's executable, Unix socket and certificates */
    CAP_CHOWN,        /* a rewritten config file keeps its owner */
    CAP_SYS_NICE,     /* the threads that evict go first */
};

static bool is_needed(cap_value_t capability)
{
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (needed[i] == capability)
            return true;
    return false;
}

static bool holds(cap_t held, cap_value_t capability, cap_flag_t set)
{
    cap_flag_value_t value = CAP_CLEAR;

    return cap_get_flag(held, capability, set, &value) == 0 && value == CAP_SET;
}

static int drop_capabilities(cap_t held, cap_t kept)
{
    /* Without CAP_SETPCAP the bounding set is fixed; no_new_privs then makes it moot. */
    bool may_bound = holds(held, CAP_SETPCAP, CAP_EFFECTIVE);

    for (cap_value_t capability = 0; capability < cap_max_bits(); capability++) {
        if (!is_needed(capability)) {
            if (may_bound && cap_drop_bound(capability))
                return -1;
        } else if (holds(held, capability, CAP_PERMITTED)) {
            cap_set_flag(kept, CAP_PERMITTED, 1, &capability, CAP_SET);
            cap_set_flag(kept, CAP_EFFECTIVE, 1, &capability, CAP_SET);
        }
    }
    return cap_set_proc(kept);
}

int privileges_drop(struct error *error)
{
    cap_t held = must(cap_get_proc());
    cap_t kept = must(cap_init());
    int result = 0;

    /* A core dump would hold the password, and requests on their way from the probe. */
    if (drop_capabilities(held, kept) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0))
        result = fail(error, errno, "cannot drop privileges: %m; allow capset() and prctl()");
    cap_free(held);
    cap_free(kept);
    return result;
}

void privileges_go_first(void)
{
    /* On Linux both calls concern one thread. An operator's own scheduling policy stays. */
    if (sched_getscheduler(0) == SCHED_OTHER &&
        sched_setscheduler(0, SCHED_OTHER | SCHED_RESET_ON_FORK, &(struct sched_param){0}) == 0)
        setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) - URGENCY);
}
