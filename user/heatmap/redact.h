/* Stand-ins for names: the same within one report, and telling nothing outside it. */
#pragma once

#include <hiredis/sds.h>

#include "base/bytes.h"

struct redactor;

/* Draws a secret that is never stored. */
struct redactor *redactor_open(void);
void redactor_close(struct redactor *redactor);

/*
 * Each appends text that is safe to show. With a null redactor that is the escaped name itself.
 * A pattern keeps its stars and separators: user:*:cart may become p41c07e:*:p9b2d55.
 */
sds redact_pattern(struct redactor *redactor, sds out, struct bytes pattern);
/* A key becomes its pattern's stand-in, a #, and a stand-in for the whole name. */
sds redact_key(struct redactor *redactor, sds out, struct bytes pattern, struct bytes name);
