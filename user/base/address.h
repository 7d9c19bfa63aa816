/* An address to listen on, as people write it: PORT, IP:PORT or [IPv6]:PORT. */
#pragma once

#include <sys/socket.h>

/* Returns the address's length, or 0. No name is looked up, since that could take any time. */
int address_parse(const char *text, struct sockaddr_storage *address);
