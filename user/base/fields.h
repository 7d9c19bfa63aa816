/* Short ways to read a JSON object's fields. A missing one reads as 0 or "". */
#pragma once

#include <hiredis/sds.h>
#include <jansson.h>

#include "base/util.h"

static inline double field_number(const json_t *object, const char *name)
{
    return json_number_value(json_object_get(object, name));
}

static inline const char *field_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));

    return text ? text : "";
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
