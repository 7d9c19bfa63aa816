/*
 * Brings the books in line with the server: it measures the keys that changed, checks a tenant's
 * sample, and scans for the keys that were there before.
 */
#pragma once

#include "quota/books.h"

/* Starts a check of the tenant's sample, unless one is under way. */
void stocktake_check(struct books *books, struct book *book);
/* Starts a recount if one is due. May wait. */
void stocktake_recount_if_due(struct books *books);

/*
 * Asks for the sizes of the keys that changed, for part of a check, and for about `scan` names,
 * which go to the rosters, and to the ledgers during a recount. One stocktake_read() follows.
 */
void stocktake_queue(struct books *books, struct conn *conn, size_t scan);
void stocktake_read(struct books *books, struct conn *conn);
