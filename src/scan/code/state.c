/* Variables, and the ways through a function. Each write is noted on a trail, so a branch costs what it
 * changes. */
#include "scan/code/engine.h"

#define MAX_EFFECTS 16
#define FEW 16

typedef struct Outcome {
    List contents;
    const Fact *facts;
} Outcome;

static Cell *own_version(Cell *cell) {
    if (cell->owner == engine.frame->home)
        return cell;
    return cell->shadow && cell->shadow->owner == engine.frame->home ? cell->shadow : NULL;
}

const Value *cell_read(Cell *cell) {
    const Cell *own = own_version(cell);
    const Value *value = own ? own->value : value_merge(cell->value, cell->elsewhere);
    cell->was_read |= !own;
    /* A closure may run after its maker has set a flag. */
    if (!own && !cell->shared && value && (value->kind == VALUE_WORD || value->kind == VALUE_NUMBER))
        value = &unknown_value;
    return value ? value_settled(value, engine.frame->facts) : NULL;
}

void cell_publish(Cell *cell, const Value *value) {
    const Value *before = value_merge(cell->value, cell->elsewhere);
    cell->elsewhere = value_merge(cell->elsewhere, value_without_parameters(value));
    const Value *after = value_merge(cell->value, cell->elsewhere);
    before = before ? before : &unknown_value;
    engine.again |=
        cell->was_read && (before->exact != after->exact || !before->all != !after->all ||
                           !before->class != !after->class || !before->literal.node != !after->literal.node ||
                           (!before->name && after->name && *after->name != '?'));
}

/* A variable's first value stays, since closures that were made in a branch run after it. */
static void set(Cell *cell, const Value *value) {
    if (cell->value && cell->value != value)
        list_add(&engine.arena, &engine.frame->trail, NEW(Content, cell, cell->value));
    cell->value = value;
}

void cell_write(Cell *cell, const Value *value) {
    Cell *own = own_version(cell);
    value = cell->type ? value_typed(value, cell->type) : value;
    if (!own) {
        const Value *before = value_merge(cell->value, cell->elsewhere);
        cell->shadow = own = NEW(Cell, before ? before : &unknown_value, .owner = engine.frame->home,
                                 .shadow = cell->shadow, .twin = cell);
        list_add(&engine.arena, &engine.frame->shadows, own);
    }
    if (own != cell)
        own->elsewhere = value_merge(own->elsewhere, value);
    if (own != cell && cell->shared)
        cell_publish(cell, value);
    set(own, value);
}

void frame_end(Frame *frame) {
    FOR_EACH (Cell, shadow, &frame->shadows) {
        Cell *cell = shadow->twin;
        cell->shadow = shadow->shadow;
        if (frame->function && frame->function->effects.count < MAX_EFFECTS &&
            (!cell->shared || shadow->elsewhere->all))
            list_add(&engine.arena, &frame->function->effects, NEW(Content, cell, shadow->elsewhere));
    }
}

void assume(const Fact *facts) {
    engine.frame->facts = facts_union(engine.frame->facts, facts);
}

Fork fork_here(void) {
    return (Fork){engine.frame->trail.count, engine.frame->facts};
}

static bool is_boolean(const Value *value) {
    return value->kind == VALUE_WORD && !is_null(value);
}

/* As it leaves a branch. A flag then stands for the checks that were passed on the way. */
static const Value *at_join(const Value *value, const Fact *facts) {
    if (!facts || !is_boolean(value))
        return value_settled(value, facts);
    Value flag = *value;
    if (value_truth(value) == 1)
        flag.if_true = facts_union(facts, flag.if_true);
    else
        flag.if_false = facts_union(facts, flag.if_false);
    return value_of(flag);
}

void fork_add(Fork *fork) {
    const Frame *frame = engine.frame;
    if (frame->dead)
        return;
    Outcome *outcome = NEW(Outcome, .facts = frame->facts);
    unsigned stamp = ++engine.stamp;
    for (uint32_t i = fork->mark; i < frame->trail.count; i++, engine.fuel--) {
        Cell *cell = ((Content *)frame->trail.items[i])->cell;
        if (cell->stamp != stamp)
            list_add(&engine.arena, &outcome->contents,
                     NEW(Content, cell, at_join(cell->value, frame->facts)));
        cell->stamp = stamp;
    }
    list_add(&engine.arena, &fork->outcomes, outcome);
}

void fork_rewind(const Fork *fork) {
    Frame *frame = engine.frame;
    while (frame->trail.count > fork->mark) {
        const Content *before = frame->trail.items[--frame->trail.count];
        before->cell->value = before->value;
    }
    frame->facts = fork->facts;
    frame->dead = false;
}

/* What holds in every outcome that leaves the cell as it was. With many, that is not worth finding out. */
static const Fact *facts_where_unchanged(const Fork *fork, const Cell *cell) {
    const Fact *facts = NULL;
    bool first = true;
    for (uint32_t i = 0; (cell->value->all || is_boolean(cell->value)) && i < fork->outcomes.count; i++) {
        const Outcome *outcome = fork->outcomes.items[i];
        if (fork->outcomes.count > FEW || outcome->contents.count > FEW)
            return NULL;
        bool changes = false;
        FOR_EACH (const Content, content, &outcome->contents)
            changes |= content->cell == cell;
        facts = changes ? facts : first ? outcome->facts : facts_common(facts, outcome->facts);
        first &= changes;
    }
    return facts;
}

void fork_join(const Fork *fork) {
    List cells = {0};
    unsigned stamp = ++engine.stamp;
    fork_rewind(fork);
    engine.frame->dead = !fork->outcomes.count;
    FOR_EACH (const Outcome, outcome, &fork->outcomes) {
        engine.frame->facts = outcome == fork->outcomes.items[0]
                                  ? outcome->facts
                                  : facts_common(engine.frame->facts, outcome->facts);
        FOR_EACH (const Content, content, &outcome->contents) {
            Cell *cell = content->cell;
            if (cell->stamp != stamp)
                list_add(&engine.arena, &cells, cell);
            cell->joined = value_merge(cell->stamp == stamp ? cell->joined : NULL, content->value);
            cell->joins = cell->stamp == stamp ? cell->joins + 1 : 1;
            cell->stamp = stamp;
        }
    }
    FOR_EACH (Cell, cell, &cells)
        set(cell, cell->joins == fork->outcomes.count
                      ? cell->joined
                      : value_merge(cell->joined, at_join(cell->value, facts_where_unchanged(fork, cell))));
}
