#include "instrument/memo.h"

enum {
    FIRST_USABLE_UNIFORM = 4, /* compilers never touch those below */
    LOOP_WEIGHT = 192,
    GUESS_WEIGHT = 3,
    CHECK_WEIGHT = 2,
    LEAST_WEIGHT = 12, /* a memo's first use costs more than a lookup, unless it starts with the right bounds */
    MAX_SPREAD = 1 << 16,
};

struct candidate {
    struct memo memo;
    uint32_t roots, weight;
    uint8_t last_base;
};

typedef ARRAY(struct candidate) candidate_list;

/* For each instruction, where the innermost loop around it begins; UINT32_MAX outside loops. */
static uint32_t *find_loop_heads(const struct sass_graph *graph)
{
    uint32_t *heads = xreallocarray(NULL, graph->insn_count, sizeof *heads);
    ARRAY(uint32_t) open = {0};
    for (uint32_t i = graph->insn_count; i-- > 0;) {
        if (sass_graph_closes_loop(graph, i))
            ARRAY_PUSH(open, sass_graph_target(graph, i));
        while (open.count && open.items[open.count - 1] > i)
            open.count--;
        heads[i] = open.count ? open.items[open.count - 1] : UINT32_MAX;
    }
    free(open.items);
    return heads;
}

static bool includes(const struct root_set *all, const struct root_set *some)
{
    unsigned found = 0;
    for (unsigned i = 0; i < all->count && found < some->count; i++)
        found += all->roots[i] == some->roots[found];
    return found == some->count;
}

/* Addresses that differ only in the strides added to them are taken for one pointer. */
static bool related(const struct function *f, uint32_t roots, uint32_t others)
{
    const struct root_set *a = &f->root_sets.items[roots - 1], *b = &f->root_sets.items[others - 1];
    return includes(a, b) || includes(b, a);
}

static struct candidate *candidate_for(const struct function *f, candidate_list *candidates, const struct site *site)
{
    ARRAY_EACH (known, *candidates)
        if (related(f, known->roots, site->roots) && labs((long)site->access.offset - known->memo.first) < MAX_SPREAD)
            return known;
    return NULL;
}

static bool wants_memo(const struct site *site)
{
    return site->method == METHOD_LOOKUP && site->roots && site->access.shape != GMC_SHAPE_BULK;
}

static bool comes_from_arguments(const struct site *site)
{
    return site->guess != GMC_SITE_NO_POINTER && site->latest_load == UINT32_MAX;
}

static unsigned straight_weight(const struct candidate *candidate, const struct site *site)
{
    if (site->guess != GMC_SITE_NO_POINTER)
        return comes_from_arguments(site) ? LEAST_WEIGHT : GUESS_WEIGHT;
    return site->access.base.first == candidate->last_base ? 0 : CHECK_WEIGHT;
}

static void gather(const struct function *f, const uint32_t *heads, candidate_list *candidates)
{
    enum { MAX_CANDIDATES = 256 };
    ARRAY_EACH (site, f->sites) {
        if (!wants_memo(site))
            continue;
        int32_t first = site->access.offset, end = (int32_t)((uint32_t)first + site->access.size);
        struct candidate *candidate = candidate_for(f, candidates, site);
        if (!candidate && candidates->count == MAX_CANDIDATES)
            continue;
        if (!candidate)
            candidate =
                ARRAY_PUSH(*candidates, {{.first = first, .end = end, .guess = site->guess}, site->roots, 0, SASS_RZ});
        if (first < candidate->memo.first)
            candidate->memo.first = first;
        if (end > candidate->memo.end)
            candidate->memo.end = end;
        /* A pointer that is loaded again on each turn may well be another each time. */
        bool looped = heads[site->index] != UINT32_MAX;
        bool reloaded = looped && site->latest_load >= heads[site->index] && site->latest_load != UINT32_MAX;
        candidate->weight += reloaded ? 0 : looped ? LOOP_WEIGHT : straight_weight(candidate, site);
        candidate->last_base = site->access.base.first;
    }
}

/* Lists the pairs that nothing writes, and so nothing reads. */
static unsigned free_pairs(const struct function *f, uint8_t pairs[SASS_URZ / 2])
{
    struct sass_regset written = {0};
    for (const struct sass_insn *insn = f->graph.insns; insn < f->graph.insns + f->graph.insn_count; insn++)
        SASS_EACH_WRITE (span, insn)
            if (span->first >= SASS_FIRST_UNIFORM)
                sass_regset_add(&written, *span);
    unsigned count = 0;
    for (unsigned reg = FIRST_USABLE_UNIFORM; reg + 1 < f->arch->traits->uniforms; reg += 2)
        if (!sass_regset_has(&written, SASS_UR(reg)) && !sass_regset_has(&written, SASS_UR(reg + 1)))
            pairs[count++] = reg;
    return count;
}

static int heaviest_first(const void *a, const void *b)
{
    const struct candidate *x = a, *y = b;
    return x->weight != y->weight ? (x->weight < y->weight) - (x->weight > y->weight) : (int)(x->roots - y->roots);
}

struct pairs {
    uint8_t numbers[SASS_URZ / 2];
    unsigned left;
};

static bool add_memo(struct function *f, struct pairs *pairs, struct memo memo)
{
    if (pairs->left < 2)
        return false;
    memo.high = SASS_UR(pairs->numbers[--pairs->left]);
    memo.low = SASS_UR(pairs->numbers[--pairs->left]);
    ARRAY_PUSH(f->memos, memo);
    return true;
}

/* Arguments that a loop swaps have the same roots, and would put each other out of one memo. So while there are pairs
 * left, each base register of a load or of a store has its own. */
static void split_memos(struct function *f, struct pairs *pairs, const uint32_t *heads)
{
    uint32_t owners[SASS_URZ / 4] = {0};
    ARRAY_EACH (site, f->sites) {
        if (site->method != METHOD_MEMO || !comes_from_arguments(site) || heads[site->index] == UINT32_MAX)
            continue;
        uint32_t owner = (site->memo + 1U) << 16 | site->access.base.first << 8 | site->access.access;
        owners[site->memo] = owners[site->memo] ?: owner;
        size_t at = 0;
        while (at < f->memos.count && owners[at] != owner)
            at++;
        if (at < f->memos.count || add_memo(f, pairs, f->memos.items[site->memo])) {
            owners[at] = owner;
            site->memo = at;
        }
    }
}

void memos_assign(struct function *f)
{
    /* Other sections use uniform registers too, and bounds in the stack last only while it stays as it is. */
    if (!f->source->is_kernel || f->returns_from_outside || f->grows_stack || f->allocates_stack ||
        f->options->no_optimize)
        return;
    AUTO_FREE uint32_t *heads = find_loop_heads(&f->graph);
    candidate_list candidates = {0};
    gather(f, heads, &candidates);
    if (!candidates.count)
        return;
    qsort(candidates.items, candidates.count, sizeof *candidates.items, heaviest_first);
    struct pairs pairs;
    pairs.left = free_pairs(f, pairs.numbers);
    ARRAY_EACH (candidate, candidates)
        if (candidate->weight < LEAST_WEIGHT || !add_memo(f, &pairs, candidate->memo))
            break;
    candidates.count = f->memos.count;
    ARRAY_EACH (site, f->sites) {
        const struct candidate *chosen = wants_memo(site) ? candidate_for(f, &candidates, site) : NULL;
        if (chosen && site->access.offset >= chosen->memo.first &&
            site->access.offset + site->access.size <= chosen->memo.end) {
            site->method = METHOD_MEMO;
            site->memo = chosen - candidates.items;
        }
    }
    split_memos(f, &pairs, heads);
    free(candidates.items);
}

void memos_emit_start(struct function *f, struct sass_assembler *as)
{
    ARRAY_EACH (memo, f->memos) {
        uint32_t bound = 0;
        if (memo->guess != GMC_SITE_NO_POINTER)
            bound = function_bound(
                f, (struct gmc_bound_rule){memo->first, memo->end - memo->first, .pointer = memo->guess});
        if (bound) {
            emit_load_uniform_pair(as, memo->low, bound + offsetof(struct gmc_bound, low));
            emit_load_uniform_pair(as, memo->high, bound + offsetof(struct gmc_bound, high));
        } else {
            emit_move_uniform(as, memo->low + 1, MEMO_EMPTY_LOW);
            emit_move_uniform(as, memo->high + 1, 0);
        }
    }
    sass_settle(as);
}
