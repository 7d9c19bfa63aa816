/* Splits the bytes from one client, in whatever pieces they come, into words for its session. */
#pragma once

#include "probe/session.h"

enum request_phase {
    PHASE_COMMAND, /* between commands */
    PHASE_INLINE,
    PHASE_COUNT,
    PHASE_WORD, /* between words */
    PHASE_LENGTH,
    PHASE_BODY,
    PHASE_BODY_END,
};

/* Starts as zeros, but see struct session. */
struct request {
    struct session session;
    enum request_phase phase;
    uint64_t number;     /* being read; then the length of the word */
    uint32_t words_left; /* of the command */
    uint32_t body_left;  /* of the word, or of its line end */
    bool wanted, negative;
    char *partial; /* a wanted word or an inline command that is not yet whole */
    uint32_t partial_len;
    uint64_t commands; /* whole ones so far */
};

/* After either returns false, where commands begin is unknown, and only a reset may follow. */
bool request_feed(struct request *request, struct bytes input);
/* Passes over bytes that were not seen, which is possible within a value. */
bool request_skip(struct request *request, uint32_t length);

/* What is left of the value that is being read, if one is. */
uint32_t request_skippable(const struct request *request);

/* Frees what is held, and expects a command next. The database stays. */
void request_reset(struct request *request);
