#include "report/prefix_index.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

void prefix_index_deinit(struct prefix_index *index)
{
    key_map_destroy(index->last);
    free(index->items.items);
}

static struct key key_of_prefix(const char *text, size_t length)
{
    char lower[PREFIX_MAX_BYTES];
    lower[0] = 0;
    for (size_t i = 0; i < length; i++)
        lower[i] = (char)tolower((unsigned char)text[i]);
    return (struct key){XXH3_64bits(lower, length), length};
}

static size_t sharing(const struct prefix_index *index, struct key key)
{
    size_t last = key_map_get(index->last, key);
    return last ? index->items.items[last - 1].sharing : 0;
}

void prefix_index_add(struct prefix_index *index, const prefix_list *choices)
{
    struct key best = key_of_prefix("", 0);
    ARRAY_EACH (choice, *choices) {
        struct key key = key_of_prefix(choice->text, MIN(choice->length, PREFIX_MAX_BYTES));
        if (key.high && (!best.high || sharing(index, key) < sharing(index, best)))
            best = key;
    }
    ARRAY_PUSH(index->items, {.before = key_map_get(index->last, best), .sharing = sharing(index, best) + 1});
    *key_map_at(&index->last, best) = index->items.count;
    index->lengths[best.high] = true;
}

static void collect(struct prefix_index *index, const char *text, size_t length, item_list *found)
{
    size_t at = index->lengths[length] ? key_map_get(index->last, key_of_prefix(text, length)) : 0;
    for (; at && index->items.items[at - 1].found_in != index->searches; at = index->items.items[at - 1].before) {
        index->items.items[at - 1].found_in = index->searches;
        ARRAY_PUSH(*found, at - 1);
    }
}

item_list prefix_index_find(struct prefix_index *index, const text_list *texts)
{
    item_list found = {0};
    index->searches++;
    collect(index, "", 0, &found);
    ARRAY_EACH (text, *texts) {
        for (size_t length = strnlen(*text, PREFIX_MAX_BYTES); length; length--)
            collect(index, *text, length, &found);
    }
    return found;
}
