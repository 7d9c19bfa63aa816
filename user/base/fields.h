/* Short ways to read and set a JSON object's fields. A missing one reads as 0 or "". */
#pragma once

#include <hiredis/sds.h>
#include <jansson.h>
#include <stdint.h>

#include "base/util.h"

static inline double field_number(const json_t *object, const char *name)
{
    return json_number_value(json_object_get(object, name));
}

static inline uint64_t field_count(const json_t *object, const char *name)
{
    return (uint64_t)json_integer_value(json_object_get(object, name));
}

static inline const char *field_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));

    return text ? text : "";
}

/* JSON's integers end at 2^63 - 1. */
static inline void field_set_count(json_t *object, const char *name, uint64_t count)
{
    json_object_set_new(object, name, json_integer((json_int_t)MIN(count, INT64_MAX)));
}

static inline double item_number(const json_t *array, size_t index)
{
    return json_number_value(json_array_get(array, index));
}

/* Frees `text`, which must be UTF-8. */
static inline json_t *json_of_sds(sds text)
{
    json_t *value = must(json_stringn(must(text), sdslen(text)));

    sdsfree(text);
    return value;
}
