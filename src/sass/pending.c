#include "sass/pending.h"

#include "sass/arch.h"

/* Instructions that finish in order with each other share a queue. */
static unsigned queue_of(const struct sass_insn *insn)
{
    if (insn->unit == SASS_UNIT_SHARED || insn->opcode == SASS_MOVM)
        return SASS_LDS;
    if (insn->opcode >= SASS_DMUL && insn->opcode <= SASS_DFMA)
        return SASS_DFMA;
    return insn->opcode >= SASS_FLO && insn->opcode <= SASS_FRND_64 ? SASS_MUFU : insn->opcode;
}

static bool is_queued(const struct sass_insn *insn)
{
    if (insn->unit == SASS_UNIT_TENSOR)
        return insn->opcode == SASS_DMMA || insn->arch->family == SASS_TURING;
    return !sass_has_fixed_latency(insn) && insn->unit != SASS_UNIT_WARPGROUP;
}

/* Nothing shows that these take their operands before a later store to local memory does. */
static bool stores_out_of_order(const struct sass_insn *insn)
{
    if (insn->opcode == SASS_SYNCS || insn->opcode == SASS_SYNCS_CCTL)
        return !insn->write_count && sass_reads(insn, (struct sass_span){0, SASS_RZ});
    return insn->opcode == SASS_SURFACE_STORE || insn->opcode == SASS_STAS || insn->opcode == SASS_REDAS ||
           insn->opcode == SASS_STTM;
}

void sass_track_all_results(struct sass_graph *graph)
{
    uint8_t next_barrier[SASS_OPCODES] = {0};
    for (uint32_t i = graph->insn_count; i-- > 0;) {
        struct sass_insn *insn = &graph->insns[i];
        if (!is_queued(insn))
            continue;
        if (stores_out_of_order(insn) && sass_get(insn->word, SASS_READ_BARRIER) >= SASS_BARRIERS)
            sass_set(&insn->word, SASS_READ_BARRIER, 0);
        unsigned barrier = sass_get(insn->word, SASS_WRITE_BARRIER);
        if (barrier < SASS_BARRIERS)
            next_barrier[queue_of(insn)] = barrier;
        insn->added_barrier = barrier >= SASS_BARRIERS && insn->write_count && insn->opcode != SASS_UNKNOWN;
        if (insn->added_barrier)
            sass_set(&insn->word, SASS_WRITE_BARRIER, next_barrier[queue_of(insn)]);
    }
}

void sass_pending_wait(struct sass_pending *pending, unsigned mask)
{
    if (!(pending->busy & mask))
        return;
    uint8_t keep = ~mask;
    for (unsigned reg = 0; reg < SASS_REGISTERS; reg++) {
        pending->writes[reg] &= keep;
        pending->reads[reg] &= keep;
    }
    pending->busy &= keep;
    pending->slow &= keep;
}

static void cover_untracked(struct sass_pending *pending, uint8_t untracked, uint8_t barrier)
{
    for (unsigned reg = 0; reg < SASS_REGISTERS; reg++)
        if (pending->reads[reg] & untracked)
            pending->reads[reg] = (pending->reads[reg] & ~untracked) | barrier;
    pending->busy &= ~untracked;
}

void sass_pending_step(struct sass_pending *pending, const struct sass_insn *insn)
{
    sass_pending_wait(pending, sass_get(insn->word, SASS_WAIT));
    uint8_t written = sass_barrier_mask(sass_get(insn->word, SASS_WRITE_BARRIER));
    uint8_t read = sass_barrier_mask(sass_get(insn->word, SASS_READ_BARRIER));
    if (insn->opcode == SASS_USETMAXREG)
        pending->limit = sass_get(insn->word, SASS_IMMEDIATE);
    if (sass_has_fixed_latency(insn) && !(written | read)) {
        /* The compiler would not overwrite a register that is still in use. */
        if (!insn->inexact && !sass_is_guarded(insn))
            SASS_EACH_WRITE (span, insn)
                for (unsigned reg = span->first; reg < span->first + span->count; reg++)
                    pending->writes[reg] = pending->reads[reg] = 0;
        return;
    }

    uint8_t untracked = insn->unit == SASS_UNIT_SHARED ? SASS_UNTRACKED_SHARED : SASS_UNTRACKED_OTHER;
    uint8_t released = read ? read : written ? written : untracked;
    if (untracked == SASS_UNTRACKED_SHARED && pending->busy & untracked && released != untracked &&
        !sass_is_guarded(insn))
        cover_untracked(pending, untracked, released);
    SASS_EACH_READ (span, insn)
        for (unsigned reg = span->first; reg < span->first + span->count && reg < SASS_FIRST_UNIFORM; reg++)
            pending->reads[reg] |= released;
    SASS_EACH_WRITE (span, insn)
        for (unsigned reg = span->first; reg < span->first + span->count; reg++)
            pending->writes[reg] |= written;
    pending->busy |= written | released;
    if (insn->unit == SASS_UNIT_GLOBAL || insn->opcode == SASS_LDGDEPBAR)
        pending->slow |= written;
}

static bool merge(struct sass_pending *into, const struct sass_pending *from)
{
    uint8_t added = (from->busy & ~into->busy) | (from->slow & ~into->slow) | (from->limit < into->limit);
    for (unsigned reg = 0; reg < SASS_REGISTERS; reg++) {
        added |= (from->writes[reg] & ~into->writes[reg]) | (from->reads[reg] & ~into->reads[reg]);
        into->writes[reg] |= from->writes[reg];
        into->reads[reg] |= from->reads[reg];
    }
    into->busy |= from->busy;
    into->slow |= from->slow;
    if (from->limit < into->limit)
        into->limit = from->limit;
    return added;
}

struct sass_pending *sass_pending_in(const struct sass_graph *graph)
{
    enum { UNREACHED = UINT16_MAX, NO_LIMIT = 256 };
    size_t count = graph->blocks.count;
    struct sass_pending *in = xcalloc(count, sizeof *in);
    AUTO_FREE bool *stale = xcalloc(count, sizeof *stale);
    for (size_t b = 1; b < count; b++)
        in[b].limit = UNREACHED;
    in[0].limit = NO_LIMIT;
    stale[0] = true;
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t b = 0; b < count; b++) {
            if (!stale[b])
                continue;
            stale[b] = false;
            const struct sass_block *block = &graph->blocks.items[b];
            struct sass_pending state = in[b];
            for (uint32_t i = block->begin; i < block->end; i++)
                sass_pending_step(&state, &graph->insns[i]);
            SASS_EACH_SUCCESSOR (next, graph, block)
                if (merge(&in[*next], &state))
                    changed = stale[*next] = true;
        }
    }
    return in;
}
