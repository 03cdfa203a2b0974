/* The data-flow engine runs code on what it knows of values (value.h), in the order that it is written.
 *
 * Each function runs once, on parameters that stand for whatever is passed. That leaves a summary: what it
 * returns, what it changes, and which parameters reach which sinks. A call fills its arguments into the
 * summary, so time grows with the size of the code and not with the number of ways through it. Other files'
 * statements run only when one of their names is needed.
 *
 * Reading all that a file imports would make a small scan as slow as the whole repository's. So other files
 * start closed, and what comes from one carries a taint that names it. Where that taint meets a sink or
 * outside data, the file is opened, and the analysis starts again.
 *
 * All state is the thread's, and starts anew for each
 * file that is scanned, so that findings do not depend on the order of the files. */
#pragma once

#include "scan/code/analyse.h"
#include "scan/code/value.h"

/* Steps that the analysis may take for each byte of the files that it has opened. Mature code takes two or
 * three. */
#define FUEL_PER_BYTE 200

typedef struct Frame Frame;

/* A variable. */
typedef struct Cell {
    const Value *value, *type;
    const Value *elsewhere; /* what other functions than its owner have put into it */
    const Frame *owner;
    struct Cell *shadow;  /* where another function keeps its own version meanwhile */
    struct Cell *twin;    /* that it was copied from or to, so that it may hold the same object */
    struct Cell *wrapped; /* the stream that this one writes to */
    bool shared;          /* a module's or a class's */
    bool is_field, was_read, is_closed;
    bool holds_parameter; /* a field that a caller's data is put into */
    unsigned parameter;   /* its number plus one, while it still holds what was passed */
    unsigned stamp, joins;
    const Value *joined;
} Cell;

typedef struct Unit Unit;

typedef struct Environment {
    struct Environment *parent;
    Table cells;
    Class *class;  /* whose members it holds */
    bool is_block; /* else a function's, a class's or a module's */
} Environment;

struct Unit {
    const CodeFile *file;
    Environment top;
    Frame *frame;
    bool *started; /* for each statement */
    Table forced, imports;
    bool searching;
};

struct Class {
    const Node *node;
    Unit *unit;
    const Frame *owner;
    Environment members;
    List bases;
    bool bases_known, searching;
};

/* A parameter's data at a sink. */
typedef struct Hit {
    const RuleEntry *sink; /* NULL for a call into closed files, which `closed` and `text` then name */
    Site site;
    Taint taint;
    const char *text; /* that it is part of */
    bool whole;       /* the sink gets just what was passed */
    bool needs_sql;   /* it counts only if what is passed looks like SQL */
    const Taint *closed;
    bool reportable; /* here, and not already where the sink is */
    const Value
        *words; /* a program and its arguments, the last of which stands for all of the parameter's items */
} Hit;

typedef struct Content {
    Cell *cell;
    const Value *value;
} Content;

struct Function {
    const Node *node;
    const char *name;
    Unit *unit;
    Environment *closure;
    Function *overload;
    Function *relay;      /* the one helper that hands its own parameters on to this one */
    Class *prototype;     /* in JavaScript, the class that it makes or is a method of without the keyword */
    const Value **shapes; /* in a variant, what is known of each argument; some are NULL */
    unsigned round;       /* in which its summary was made */
    bool running, called, escapes, iterates;

    const Value *result;
    const Fact *if_true, *if_false, *always; /* by what it returns */
    bool returns_true, returns_false, returns;
    List hits, effects, variants;
    const struct Capture *capture; /* of a closure that a call has returned */
    const Taint *judges;           /* closed files that decide its branches, or are given its parameters */
    const Value **changed;         /* for each parameter whose object it changes */
    unsigned parameter_count;
};

/* A place where ways through the code part, and join again. */
typedef struct Fork {
    uint32_t mark;
    const Fact *facts;
    List outcomes;
    const Value *result;
} Fork;

struct Frame {
    const Frame *home; /* itself, but for a module's statements, which each have a frame */
    Unit *unit;
    Function *function;
    List trail, shadows, pending;
    const Fact *facts;
    Fork *leave, *repeat; /* where a break and a continue go */
    unsigned loops;
    bool dead;   /* no way leads here */
    bool unsure; /* constants may be out of date */
};

/* Lasts from one start to the next. */
typedef struct Openings {
    Arena arena;
    Table wanted; /* for each path, the start from which it is open */
    unsigned start;
    bool refused;       /* more was wanted than may be followed */
    const Table *given; /* open from the first */
} Openings;

typedef struct Engine {
    Arena arena;
    const Program *program;
    const ScanRules *rules;
    Unit *target;
    Frame *frame;
    Environment *environment;
    Openings *openings;
    Table units, origins, reported;
    List functions, closures; /* the target's: outside any function, and inside one */
    json_t *findings;
    Matches latest; /* a name is mostly looked up for several roles in a row */
    Language latest_language;
    unsigned round, stamp;
    int64_t fuel;
    const char *stack, *problem;
    bool again; /* something was read before another function changed it */
} Engine;

extern _Thread_local Engine engine;

#define NEW(Type, ...) ARENA_NEW(&engine.arena, Type, __VA_ARGS__)
#define JOIN(first, second, third) arena_join(&engine.arena, first, second, third)

static inline Language language(void) {
    return engine.frame->unit->file->language;
}

static inline Site site_of(const Node *node) {
    return (Site){engine.frame->unit->file, node};
}

typedef struct Argument {
    const char *key; /* of a keyword argument */
    const Value *value;
    const Node *node; /* may be NULL */
} Argument;

typedef struct Call {
    const Node *node;
    Argument receiver; /* its value may be NULL */
    const char *name, *spelled, *key;
    Argument *arguments;
    unsigned count;
    const Taint *callee_taints;
    bool is_exact;  /* no pattern with a * in its last name applies */
    bool has_sinks; /* the function's own code was seen to have them */
} Call;

/* state.c: variables, and the ways through a function. */
const Value *cell_read(Cell *cell);
void cell_write(Cell *cell, const Value *value);
/* Tells the readers of a shared cell that it may hold `value`. */
void cell_publish(Cell *cell, const Value *value);
void frame_end(Frame *frame);
Fork fork_here(void);
/* Notes the present state as one that goes on after the join, unless it is dead. */
void fork_add(Fork *fork);
void fork_rewind(const Fork *fork);
void fork_join(const Fork *fork);
void assume(const Fact *facts);

/* names.c: scopes, modules and classes. */
/* Asks for the closed files among the taints. */
void open_files(const Taint *taints);
const Taint *closed_files(const Taint *taints);
Unit *unit_of(const CodeFile *file);
void unit_run(Unit *unit, const Statement *statement);
Cell *cell_declare(Environment *environment, const char *name);
/* NULL if nothing in this file has the name. */
Cell *cell_find(const char *name);
const Value *read_name(const Node *node, bool for_call);
const Value *import_module(const Node *node);
Cell *module_cell(const Value *module, const char *name);
Cell *class_cell(Class *class, const char *name);
/* The name of the class outside the tree that it derives from, or NULL. Start with a depth of 0. */
const char *library_base(Class *class, unsigned depth);
const Value *class_constructor(Class *class);
const char *method_key(const char *key);
const Value *define_class(const Node *node);
void define_prototype(Function *constructor, const Value *methods);
/* Lets the functions of an object that is written out find each other through "this". */
void define_methods(const Value *record);

/* members.c */
const Value *member_of(const Value *object, const char *key, const Node *at, bool for_call);

/* evaluate.c */
const Value *evaluate(const Node *node) __attribute__((returns_nonnull));
const Value *index_into(const Value *container, const Value *key, const Node *at);
const Value *compare(const Value *left, const Value *right);
const Value *operate(const char *sign, const Value *left, const Value *right);
/* What a test of any one element proves about the container, if all pass it or none does. */
const Value *for_all_elements(const Value *test, bool passes);
/* Whether the stack has room for no more than the function that is running. The file is then listed as
 * partial. */
bool is_too_deep(void);

/* assign.c */
const Value *run_assignment(const Node *node);
void assign(const Node *target, const Value *value, unsigned flags, const Value *type);
/* The object that `node` stands for has become `value`. */
void mutate(const Node *node, const Value *value);
const Value *value_typed(const Value *value, const Value *type);

/* control.c */
const Value *run_control(const Node *node);
const Value *run_logic(const Node *node);

/* functions.c */
const Value *define_function(const Node *node);
void summarise(Function *function);
void note_return(const Value *value);
bool takes_object_first(const Function *function);

/* Whose method it is, or NULL. */
Class *class_of(const Function *function);

/* variants.c. The function itself, or a summary of it that is made for such arguments. */
Function *variant_for(Function *function, const Argument *bound);

/* calls.c */
const Value *run_call(const Node *node);
const Value *call_value(const Value *callee, Call call);
/* What a function passes when it calls its parameter `number`, or NULL. */
const Value *passed_to_parameter(const Function *function, unsigned number);
/* NULL if there is no summary to use. */
const Value *call_function(Function *function, Call *call);
/* All that a call's object and arguments carry. */
const Taint *call_taints(const Call *call);

/* substitute.c. `bound` has one for each parameter, and gets the objects that the call changes. */
const Value *apply_summary(Function *function, Argument *bound, const Node *at);

/* matching.c: the rules, applied to names and calls. */
Matches match(Role role, const char *name, const char *other);
/* Applies aliases, sources, sanitisers and mentions. `other` may be NULL. */
const Value *give_name(const Value *value, const char *name, const char *other, const Node *at);
const Value *source_value(OriginKind kind, const char *name, const Node *at);
/* `selector` as in a rule file. Its value is NULL if the call has no such argument. */
Argument call_argument(const Call *call, const char *selector);
/* Of the first of the entry's selectors that the call has, or of `otherwise`. */
Argument entry_argument(const RuleEntry *entry, const Call *call, const char *otherwise);
bool conditions_hold(const RuleEntry *entry, const Call *call);
const Value *value_or_result(const Value *value);
const Value *apply_guards(const Call *call, const Value *result, bool resolved);

/* models.c. NULL if no model knows the call. */
const Value *apply_model(const Call *call);

/* containers.c */
const Value *all_arguments(const Call *call, unsigned first);
const Taint *sourced_taints(const Call *call);
const Value *append_to(const Value *container, const Value *item);
const Value *extend_with(const Value *container, const Call *call, unsigned first);
/* As for apply_model. */
const Value *change_container(const RuleEntry *model, const Call *call);
const Value *read_container(const RuleEntry *model, const Call *call);

/* sinks.c. Returns whether data went into a sink. */
bool check_sinks(const Call *call);
/* Checks "name=" as a call with the value for its argument. */
void check_setting(const Value *object, const char *key, const Value *value, const Node *at);
/* `inner` is the hit that it continues, or NULL. */
bool reach_sink(const RuleEntry *sink, Site site, const Value *value, const Hit *inner);
void reach_with(Hit hit, const Hit *inner);
/* A call whose function is in a closed file. */
void reach_closed(const Taint *closed, const char *name, const Value *argument, bool runs_it);
void report_use(const RuleEntry *entry, Site site);
void report_parameters(const Function *function);
