/* Blocks, branches, loops and jumps. A branch whose condition is a constant runs only the way that it goes.
 */
#include "scan/code/engine.h"

/* A loop runs twice, so that its end reaches its start. Deeper ones run once, or time would double with each.
 */
#define REPEATED_LOOPS 3

static int truth_of(const Value *condition) {
    Function *function = engine.frame->function;
    if (function)
        function->judges = taints_union(function->judges, closed_files(condition->all));
    return engine.frame->unsure ? -1 : value_truth(condition);
}

static bool is_hoisted(const Node *node) {
    NodeKind kind =
        node->kind == NODE_ASSIGN && node->flags & FLAG_DECLARES ? node_child(node, 1)->kind : NODE_NOTHING;
    return kind == NODE_FUNCTION && language() != LANGUAGE_PYTHON && language() != LANGUAGE_GO;
}

static const Value *run_block(const Node *block) {
    Environment *outer = engine.environment;
    const Value *last = &unknown_value;
    if (block->flags & FLAG_SCOPED)
        engine.environment = NEW(Environment, outer, .is_block = true);
    FOR_NODES (node, block->child)
        if (is_hoisted(node))
            evaluate(node);
    FOR_NODES (node, block->child)
        if (!is_hoisted(node) && (!engine.frame->dead || node->kind == NODE_LABEL))
            last = evaluate(node);
    engine.environment = outer;
    return last;
}

static void run_way(Fork *fork, const Fact *facts, const Node *node) {
    fork_rewind(fork);
    assume(facts);
    const Value *result = value_settled(evaluate(node), engine.frame->facts);
    fork->result = engine.frame->dead ? fork->result : value_merge(fork->result, result);
    fork_add(fork);
}

static const Value *finish(const Fork *fork) {
    fork_join(fork);
    return fork->result ? fork->result : &unknown_value;
}

static const Value *run_if(const Node *node) {
    const Value *condition = evaluate(node_child(node, 0));
    Fork fork = fork_here();
    if (engine.frame->dead)
        return &unknown_value;
    if (truth_of(condition) != 0)
        run_way(&fork, condition->if_true, node_child(node, 1));
    if (truth_of(condition) != 1)
        run_way(&fork, condition->if_false, node_child(node, 2));
    return finish(&fork);
}

const Value *run_logic(const Node *node) {
    const Value *left = evaluate(node->child);
    bool both = equal(node->text, "&&") || equal(node->text, "and");
    int truth = equal(node->text, "??") && !is_null(left) && left->exact ? 1 : truth_of(left);
    if (truth >= 0 || engine.frame->dead)
        return truth == both ? evaluate(node->child->next) : left;
    const Fact *goes_on = both ? left->if_true : left->if_false,
               *stops = both ? left->if_false : left->if_true;
    Fork fork = fork_here();
    assume(stops);
    fork_add(&fork);
    run_way(&fork, goes_on, node->child->next);
    const Value *right = finish(&fork);
    /* The left of an "and" is the result only when it is empty. */
    Value result = *value_merge(right, both ? &unknown_value : value_settled(left, stops));
    const Fact *all = facts_union(goes_on, both ? right->if_true : right->if_false);
    const Fact *either =
        value_truth(right) == both
            ? stops
            : facts_common(stops, facts_union(goes_on, both ? right->if_false : right->if_true));
    result.if_true = both ? all : either;
    result.if_false = both ? either : all;
    return value_of(result);
}

static void add_assuming(Fork *fork, const Fact *facts) {
    const Fact *before = engine.frame->facts;
    assume(facts);
    fork_add(fork);
    engine.frame->facts = before;
}

static const Value *run_loop(const Node *node) {
    Frame *frame = engine.frame, outer = *frame;
    Fork leave = fork_here();
    unsigned rounds = ++frame->loops <= REPEATED_LOOPS ? 2 : 1;
    frame->unsure |= rounds == 1;
    frame->leave = &leave;
    for (unsigned round = 0;; round++) {
        const Value *condition = evaluate(node->child);
        int truth = truth_of(condition);
        if (truth == 0 || (round == rounds && (truth != 1 || !leave.outcomes.count)))
            add_assuming(&leave, condition->if_false);
        if (truth == 0 || round == rounds)
            break;
        Fork repeat = fork_here();
        frame->repeat = &repeat;
        /* Where it is sure to run, what was there before it is gone after it. */
        if (truth != 1 || round > 0)
            fork_add(&repeat);
        run_way(&repeat, condition->if_true, node_child(node, 1));
        if (!repeat.outcomes.count)
            break;
        fork_join(&repeat);
    }
    fork_join(&leave);
    /* A break with a label may be what ends it. */
    frame->dead = false;
    frame->leave = outer.leave;
    frame->repeat = outer.repeat;
    frame->loops = outer.loops;
    frame->unsure = outer.unsure;
    return &unknown_value;
}

/* Whether the value is one of the case's labels, with what each answer proves. */
static const Value *test_labels(const Value *subject, const Node *labels) {
    const Value *any = value_word("false");
    const Fact *none = NULL;
    bool certain = false;
    FOR_NODES (label, labels->child) {
        const Value *value = evaluate(label);
        const Value *test =
            subject->kind == VALUE_WORD && value_truth(subject) == 1 ? value : compare(subject, value);
        certain |= truth_of(test) == 1;
        none = facts_union(none, test->if_false);
        any = value_merge(any, test);
    }
    Value result = certain ? *value_word("true") : *any;
    result.if_false = none;
    return value_of(result);
}

static void run_case(Fork *leave, const Node *node, bool enters, const Fact *facts) {
    Fork entry = {leave->mark, leave->facts};
    fork_add(&entry);
    fork_rewind(&entry);
    if (enters)
        add_assuming(&entry, facts);
    fork_join(&entry);
    const Value *result = engine.frame->dead ? NULL : evaluate(node_child(node, 1));
    if (node->flags & FLAG_CONTINUES || engine.frame->dead)
        return;
    leave->result = value_merge(leave->result, result);
    fork_add(leave);
    engine.frame->dead = true;
}

static const Value *run_switch(const Node *node) {
    Frame *frame = engine.frame;
    const Value *subject = evaluate(node->child);
    const Fact *earlier = NULL;
    List tests = {0};
    bool matched = false, has_default = false;
    FOR_NODES (each, node->child->next) {
        const Node *labels = node_child(each, 0);
        const Value *test = each->kind != NODE_CASE     ? &unknown_value
                            : labels->child && !matched ? test_labels(subject, labels)
                                                        : NULL;
        has_default |= each->kind == NODE_CASE && !labels->child;
        matched |= test && truth_of(test) == 1;
        list_add(&engine.arena, &tests, test);
    }
    Fork leave = fork_here(), *outer = frame->leave;
    uint32_t index = 0;
    frame->leave = language() == LANGUAGE_PYTHON ? outer : &leave;
    if (!matched && !has_default)
        fork_add(&leave);
    frame->dead = true;
    FOR_NODES (each, node->child->next) {
        const Value *test = tests.items[index++];
        run_case(&leave, each->kind == NODE_CASE ? each : NEW(Node, .child = NEW(Node, .next = (Node *)each)),
                 test ? truth_of(test) != 0 : !matched && !node_child(each, 0)->child,
                 facts_union(earlier, test ? test->if_true : NULL));
        earlier = facts_union(earlier, test ? test->if_false : NULL);
    }
    fork_add(&leave);
    frame->leave = outer;
    return finish(&leave);
}

/* A handler starts from the body's start or its end, which between them hold most of what it can see. */
static const Value *run_try(const Node *node) {
    Frame *frame = engine.frame;
    Fork after = fork_here(), thrown = after;
    fork_add(&thrown);
    evaluate(node->child);
    fork_add(&after);
    frame->dead = false;
    frame->facts = after.facts;
    fork_add(&thrown);
    FOR_NODES (handler, node_child(node, 1)->next) {
        fork_join(&thrown);
        evaluate(handler);
        fork_add(&after);
    }
    fork_join(after.outcomes.count ? &after : &thrown);
    evaluate(node_child(node, 1));
    frame->dead |= !after.outcomes.count;
    return &unknown_value;
}

static const Value *run_jump(const Node *node) {
    Frame *frame = engine.frame;
    const Value *value = node->child && node->child->kind != NODE_NOTHING
                             ? value_settled(evaluate(node->child), frame->facts)
                             : NULL;
    Fork *target = node->kind == NODE_BREAK      ? frame->leave
                   : node->kind == NODE_CONTINUE ? frame->repeat
                                                 : NULL;
    if (node->kind == NODE_RETURN && !frame->dead)
        note_return(value ? value_traced(value, site_of(node), "is returned", "") : value_word("null"));
    if (target) {
        target->result = value_merge(target->result, value);
        fork_add(target);
    }
    /* Where there is nothing to leave, the code around it did not parse. */
    frame->dead |= !(node->flags & FLAG_CONTINUES) &&
                   (target || node->kind == NODE_THROW || (node->kind == NODE_RETURN && frame->function));
    return &unknown_value;
}

const Value *run_control(const Node *node) {
    switch (node->kind) {
    case NODE_BLOCK:
        return run_block(node);
    case NODE_IF:
        return run_if(node);
    case NODE_LOOP:
        return run_loop(node);
    case NODE_SWITCH:
        return run_switch(node);
    case NODE_TRY:
        return run_try(node);
    case NODE_LABEL:
        engine.frame->dead = false;
        return evaluate(node_child(node, 0));
    default:
        return run_jump(node);
    }
}
