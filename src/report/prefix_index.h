/* Finds, among many items, the few whose prefix one of some texts starts with. Case and all but the first
 * PREFIX_MAX_BYTES are ignored, so it may find more. */
#pragma once

#include "base/memory.h"
#include "report/identity.h"

enum { PREFIX_MAX_BYTES = 255 };

struct prefix {
    const char *text;
    size_t length;
};

typedef ARRAY(struct prefix) prefix_list;
typedef ARRAY(const char *) text_list;
typedef ARRAY(size_t) item_list;

struct prefix_item {
    size_t before;  /* the item before it with the same prefix, plus one */
    size_t sharing; /* how many have that prefix, up to this one */
    size_t found_in;
};

/* All zeros is an empty one. */
struct prefix_index {
    struct key_map *last; /* the last item with each prefix, plus one */
    ARRAY(struct prefix_item) items;
    bool lengths[PREFIX_MAX_BYTES + 1];
    size_t searches;
};

void prefix_index_deinit(struct prefix_index *index);

/* Adds the next item, counting from 0, under whichever of its prefixes is rarest. With none, every search finds it. */
void prefix_index_add(struct prefix_index *index, const prefix_list *choices);

/* The caller frees the list's items. */
item_list prefix_index_find(struct prefix_index *index, const text_list *texts);
