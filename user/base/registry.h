/* Tables that the linker assembles, so that a command or a service is added by adding its file. */
#pragma once

#define REGISTER(table, type, entry)                                                               \
    static const type *const registered_##entry __attribute__((used, section(#table))) = &(entry)

#define REGISTRY_DECLARE(table, type)                                                              \
    extern const type *const __start_##table[] __attribute__((weak));                              \
    extern const type *const __stop_##table[] __attribute__((weak))

/* `cursor` points at each entry's pointer in turn. */
#define REGISTRY_FOREACH(table, cursor)                                                            \
    for (__auto_type cursor = &__start_##table[0]; (cursor) < __stop_##table; (cursor)++)
