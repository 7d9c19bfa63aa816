/* TLS as redis-cli does it: the certificate chain is verified, the host name is not. */
#pragma once

#include <openssl/types.h>

#include "server/server.h"

/* A client on the socket `fd`, ready for SSL_connect(). */
SSL *tls_new(const struct target *target, int fd, struct error *error);
/* Turns what an SSL_*() call returned into a count, 0 if it must wait, or a negative errno. */
int tls_result(SSL *tls, int returned, struct error *error);
