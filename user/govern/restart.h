/* What a restart, which brings the server's own policy back, means for protected keys. */
#pragma once

#include "govern/backstop.h"

struct restart_risk {
    bool exposed; /* the server's own settings could evict a protected key */
    /* Why a restart would take some before keyheat could step in; empty if it would not. */
    struct error loss;
};

/* Judges the settings in force, and logs what is new. May ask the server whether it saves. */
void restart_judge(struct restart_risk *risk, const struct backstop *backstop,
                   const struct settings *settings, struct conn *conn);
