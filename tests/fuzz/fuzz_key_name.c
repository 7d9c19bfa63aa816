/* Any name folds within bounds, shows as harmless UTF-8, and can be recovered from its text. */
#include <assert.h>
#include <jansson.h>

#include "base/text.h"
#include "heatmap/heat_row.h"
#include "traffic/crowds.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct crowds crowds;
    struct bytes name = {(const char *)data, size};
    sds text = text_append_csv_key(sdsempty(), name);
    struct bytes shown = {text, sdslen(text)};
    sds back = text_append_unescaped(sdsempty(), shown);
    json_t *utf8 = json_stringn(shown.data, shown.len);
    char out[PREFIX_MAX];

    assert(utf8 && text_printable_span(shown) == shown.len);
    assert(bytes_equal((struct bytes){back, sdslen(back)}, name));

    struct bytes pattern = prefix_fold(name, out);
    assert(pattern.len <= PREFIX_MAX && memchr(pattern.data, '*', pattern.len));
    assert(prefix_fold_ids(name, out).len <= PREFIX_MAX);
    assert(crowds_fold(&crowds, name, out).len <= PREFIX_MAX);

    for (struct heat_row row; heat_row_unpack(&name, &row);)
        assert(row.name.data + row.name.len == name.data && name.len < size);
    json_decref(utf8);
    sdsfree(back);
    sdsfree(text);
    return 0;
}
