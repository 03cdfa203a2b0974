/* What the engine knows about a value. Values never change: each operation makes a new one, in the engine's
 * arena. */
#pragma once

#include "scan/code/program.h"
#include "scan/rules.h"

typedef struct Value Value;
typedef struct Function Function;
typedef struct Class Class;

typedef struct Site {
    const CodeFile *file;
    const Node *node;
} Site;

typedef enum Relation { RELATION_ROOT, RELATION_MEMBER, RELATION_METHOD, RELATION_RESULT } Relation;

/* A source or a parameter, or something taken from one: request.args["id"].strip() is three steps from the
 * root. The same steps give the same pointer, so a check of one expression holds for its repetitions and no
 * others. */
typedef struct Origin {
    OriginKind kind;
    Relation relation;
    const struct Origin *parent;
    const char *key;
    Function *function; /* whose parameter it is; 0 is the object */
    unsigned parameter, depth;
    const struct Origin *root; /* NULL in the root itself */
    Table *children;           /* one for each relation but the first */
} Origin;

/* The way that data took, last step first. */
typedef struct Step {
    const struct Step *previous;
    const struct Step *inner; /* if not NULL, this step is that whole way */
    Site site;
    const char *verb, *name;
    unsigned count;
} Step;

enum { TAINT_BUILT = 1, TAINT_SQL_VALUE = 2, TAINT_NORMALISED = 4 };

/* One origin's data within a value. */
typedef struct Taint {
    const Origin *origin;
    RuleSet clean;
    unsigned flags;
    const Step *way;
    const struct Taint *next;
} Taint;

/* That an origin's data has passed a check. */
typedef struct Fact {
    const Origin *origin;
    RuleSet clean;
    const struct Fact *next;
} Fact;

typedef enum ValueKind {
    VALUE_UNKNOWN,
    VALUE_TEXT,
    VALUE_NUMBER,
    VALUE_WORD,
    VALUE_LIST,
    VALUE_RECORD,
    VALUE_FUNCTION,
    VALUE_CLASS,
    VALUE_MODULE
} ValueKind;

typedef struct Item {
    const char *key; /* NULL in a list */
    const Value *value;
} Item;

struct Value {
    ValueKind kind;
    bool exact;     /* a constant; or a list whose items are all there is */
    bool truthy;    /* known to be no null, though nothing else is known */
    uint16_t count; /* of items */
    uint32_t weight;
    const char *text; /* a constant's; else one of the texts that it may be, with holes */
    const char *name; /* as the rules know it: "sqlite3.connect.cursor", or "?db" for a parameter */
    const char *path; /* of a module in the tree */
    Site literal;     /* one that it may be */
    const Taint *own; /* in every part of it that is no item */
    const Taint *all;
    const Item *items;
    Function *function;
    Class *class; /* that it is, or is an object of */
    const Fact *if_true, *if_false;
};

#define FOR_TAINTS(taint, first) for (const Taint *(taint) = (first); (taint); (taint) = (taint)->next)

extern const Value unknown_value;

/* value.c. `value_of` fills in `all` and `weight`. */
const Value *value_of(Value value) __attribute__((returns_nonnull));
#define VALUE(...) value_of((Value){__VA_ARGS__})
const Value *value_word(const char *word);
const Value *value_number(int64_t number);
const Value *value_named(const Value *value, const char *name);
/* With no items and no constant left. */
const Value *value_tainted(const Taint *taints);
const Value *value_with_taints(const Value *value, const Taint *more);
/* Rebuilds it, items too, with what `change` makes of each list of taints. */
const Value *value_map(const Value *value, const Taint *(*change)(const Taint *taints, const void *context),
                       const void *context);
bool is_null(const Value *value);
bool is_number(const Value *value, int64_t *number);
/* 1, 0, or -1 if it is not known. */
int value_truth(const Value *value);
/* Either may be NULL. */
const Value *value_merge(const Value *first, const Value *second);
/* The one under a constant key or index, or NULL. */
const Value *value_item(const Value *container, const char *key);
/* With a NULL key, it appends. */
const Value *value_with_item(const Value *container, const char *key, const Value *item);
const Value *value_without_item(const Value *list, const Value *key);
const Value *value_element(const Value *container);
/* With what `other` holds in place of its own items. */
const Value *value_overlaid(const Value *record, const Value *other);

/* taint.c */
const Origin *origin_root(OriginKind kind, const char *key, Function *function, unsigned parameter);
const Origin *origin_step(const Origin *origin, Relation relation, const char *key);
const char *origin_text(const Origin *origin);
const Step *step_after(const Step *previous, Site site, const char *verb, const char *name);
/* `first`, and then all of `second`. */
const Step *steps_joined(const Step *first, const Step *second);
const Taint *taints_add(const Taint *taints, Taint taint);
const Taint *taints_union(const Taint *first, const Taint *second);
const Taint *taints_stepped(const Taint *taints, Relation relation, const char *key);
const Taint *taints_marked(const Taint *taints, RuleSet clean, unsigned flags);
/* From a request or from input. */
bool taints_are_foreign(const Taint *taints);
const Value *value_cleaned(const Value *value, RuleSet clean);
const Value *value_traced(const Value *value, Site site, const char *verb, const char *name);
const Value *value_without_parameters(const Value *value);
/* The parameter, or the member of one, that the value is and nothing else; or NULL. */
const Taint *value_as_parameter(const Value *value);

const Fact *facts_about(const Value *value, RuleSet clean);
const Fact *facts_union(const Fact *first, const Fact *second);
const Fact *facts_common(const Fact *first, const Fact *second);
const Value *value_settled(const Value *value, const Fact *facts);

/* strings.c */
const Value *value_text(const char *text);
const Value *value_concat(const Value *left, const Value *right);
/* Understands %s and %(name)s, or {}, {0} and {name}, as `opening` says. The arguments are a list, a record
 * or a single value. */
const Value *value_format(const Value *format, const Value *arguments, char opening);
/* NULL where nothing is known of the result. `end` may be NULL. */
const Value *value_slice(const Value *whole, const Value *start, const Value *end);
const Value *value_split(const Value *whole, const Value *separator);
/* Split at spaces, or NULL. */
const Value *value_words(const Value *whole);
/* The result of a constant's method, such as upper(), or NULL. `argument` may be NULL. */
const Value *text_fold(const Value *text, const char *method, const Value *argument);
bool looks_like_sql(const char *text);
