/* What a name stands for: variables, modules and classes. */
#include <ctype.h>

#include "scan/code/engine.h"
#include "scan/code/imports.h"

#define MAX_OPENED 48

Unit *unit_of(const CodeFile *file) {
    void **slot = table_slot(&engine.arena, &engine.units, file->path);
    if (!*slot) {
        Unit *unit = *slot = NEW(Unit, file, .frame = NEW(Frame, 0),
                                 .started = arena_take(&engine.arena, file->statements.count));
        unit->frame->home = unit->frame;
        engine.fuel += (int64_t)file->source.text.length * FUEL_PER_BYTE;
    }
    return *slot;
}

const Taint *closed_files(const Taint *taints) {
    const Taint *closed = NULL;
    FOR_TAINTS (taint, taints)
        closed = taint->origin->kind == ORIGIN_UNOPENED ? taints_add(closed, (Taint){taint->origin}) : closed;
    return closed;
}

void open_files(const Taint *taints) {
    Openings *openings = engine.openings;
    FOR_TAINTS (taint, taints) {
        const char *path = taint->origin->key;
        if (taint->origin->kind != ORIGIN_UNOPENED || table_get(&openings->wanted, path))
            continue;
        if (openings->wanted.count == MAX_OPENED)
            openings->refused = true;
        else
            *table_slot(&openings->arena, &openings->wanted, arena_join(&openings->arena, path, "", "")) =
                ARENA_NEW(&openings->arena, unsigned, openings->start + 1);
    }
}

/* What stands for every name of a file that is closed; else NULL. */
static Cell *closed_cell(const char *path) {
    const Openings *openings = engine.openings;
    const unsigned *from = table_get(&openings->wanted, path);
    if (table_get(&engine.units, path) || (from && *from <= openings->start) ||
        (openings->given && table_get(openings->given, path)))
        return NULL;
    return NEW(Cell, value_tainted(NEW(Taint, origin_root(ORIGIN_UNOPENED, path, NULL, 0))),
               .is_closed = true);
}

static Unit *unit_at(const char *path) {
    Unit *unit = table_get(&engine.units, path);
    const CodeFile *file = !unit ? program_file(engine.program, path) : NULL;
    return file ? unit_of(file) : unit;
}

static const Value *run_in(Unit *unit, Environment *environment, const Node *node) {
    Frame *outer = engine.frame, *frame = NEW(Frame, unit->frame, unit, .facts = unit->frame->facts);
    Environment *outer_environment = engine.environment;
    engine.frame = frame;
    engine.environment = environment;
    const Value *value = evaluate(node);
    frame_end(frame);
    unit->frame->facts = frame->facts;
    engine.frame = outer;
    engine.environment = outer_environment;
    return value;
}

void unit_run(Unit *unit, const Statement *statement) {
    if (unit->started[statement->number] || is_too_deep())
        return;
    unit->started[statement->number] = true;
    run_in(unit, &unit->top, statement->node);
}

Cell *cell_declare(Environment *environment, const char *name) {
    void **slot = table_slot(&engine.arena, &environment->cells, name);
    bool is_top = !environment->parent;
    if (!*slot)
        *slot = NEW(Cell,
                    .owner = environment->class ? environment->class->owner
                             : is_top           ? engine.frame->unit->frame
                                                : engine.frame->home,
                    .shared = is_top || environment->class);
    return *slot;
}

/* The target's statements run in their order, so there only a name that is still unknown is fetched early. */
static Cell *unit_cell(Unit *unit, const char *name) {
    Cell *cell = table_get(&unit->top.cells, name);
    const List *binders = cell && unit == engine.target ? &(List){0} : table_list(&unit->file->binders, name);
    if (!binders->count || table_get(&unit->forced, name))
        return cell;
    /* The statement that first makes it reads it too, as "exports.a = b" does. */
    if (unit == engine.target && unit->started[((const Statement *)binders->items[0])->number])
        return cell;
    *table_slot(&engine.arena, &unit->forced, name) = unit;
    FOR_EACH (const Statement, statement, binders)
        unit_run(unit, statement);
    return table_get(&unit->top.cells, name);
}

static Cell *cell_in(const char *path, const char *name) {
    Cell *closed = path ? closed_cell(path) : NULL;
    Unit *unit = path && !closed ? unit_at(path) : NULL;
    return unit ? unit_cell(unit, name) : closed;
}

/* In a Go package, or the class of that name in a Java package. */
static Cell *package_cell(const char *folder, const char *name) {
    if (language() == LANGUAGE_GO)
        return cell_in(
            program_find_in_package(engine.program,
                                    arena_text(&engine.arena, folder, strlen(folder) - (*folder != 0)), name),
            name);
    const char *path =
        language() == LANGUAGE_JAVA && isupper((uint8_t)*name) ? JOIN(folder, name, ".java") : NULL;
    return path && tree_has(engine.program->tree, path) ? cell_in(path, name) : NULL;
}

/* `*library` gets the name of a module outside the tree that may have it. */
static Cell *wildcard_cell(Unit *unit, const char *name, const char **library) {
    Cell *cell = NULL;
    if (unit->searching)
        return NULL;
    unit->searching = true;
    FOR_EACH (const Node, import, &unit->file->wildcards) {
        const Value *module = cell ? &unknown_value : run_in(unit, &unit->top, import);
        cell = module->class                                 ? class_cell(module->class, name)
               : module->path || language() == LANGUAGE_JAVA ? module_cell(module, name)
                                                             : cell;
        /* Or every built-in name would be taken for one of its. */
        if (cell && cell->is_closed)
            open_files(TAKE(cell)->value->all);
        *library = module->name && !module->path && !*library ? module->name : *library;
    }
    unit->searching = false;
    return cell;
}

static const char *java_package(const Value *module) {
    Table *imports = &engine.frame->unit->imports;
    const char *folder = table_get(imports, module->name);
    if (!folder) {
        folder = module_find(&engine.arena, engine.program->tree, engine.frame->unit->file, module->name);
        *table_slot(&engine.arena, imports, module->name) = (void *)(folder = folder ? folder : "-");
    }
    return equal(folder, "-") ? NULL : folder;
}

Cell *module_cell(const Value *module, const char *name) {
    if (language() == LANGUAGE_JAVA) {
        const char *folder = isupper((uint8_t)*name) && module->name ? java_package(module) : NULL;
        return folder ? package_cell(folder, name) : NULL;
    }
    if (!module->path || language() == LANGUAGE_GO)
        return module->path ? package_cell(module->path, name) : NULL;
    bool is_folder = !*module->path || ends_with(module->path, "/");
    const char *path = is_folder ? JOIN(module->path, "__init__.py", "") : module->path;
    Cell *cell = tree_has(engine.program->tree, path) ? cell_in(path, name) : NULL;
    Unit *unit = table_get(&engine.units, path);
    return cell || !unit ? cell : wildcard_cell(unit, name, &(const char *){NULL});
}

/* A base class in a closed file may have any name, so that comes last. */
static Cell *find_in_file(const char *name) {
    Cell *inherited = NULL;
    for (Environment *environment = engine.environment; environment->parent;
         environment = environment->parent) {
        /* Only in Java does a method see its class's members by their bare names. */
        Cell *cell = !environment->class || environment == engine.environment
                         ? table_get(&environment->cells, name)
                         : NULL;
        if (!cell && environment->class && language() == LANGUAGE_JAVA)
            cell = class_cell(environment->class, name);
        if (cell && !cell->is_closed)
            return cell;
        inherited = cell && islower((uint8_t)*name) &&
                            (ends_with(name, "(") ||
                             !strstr(" java javax org com net io super ", JOIN(" ", name, " ")))
                        ? cell
                        : inherited;
    }
    return unit_cell(engine.frame->unit, name) ?: inherited;
}

Cell *cell_find(const char *name) {
    Cell *cell = find_in_file(name);
    const Unit *unit = engine.frame->unit;
    return cell || language() < LANGUAGE_JAVA
               ? cell
               : package_cell(folder_of(&engine.arena, unit->file->path), name);
}

const char *method_key(const char *key) {
    return language() == LANGUAGE_JAVA ? JOIN(key, "(", "") : key;
}

static const List *bases_of(Class *class) {
    if (!class->bases_known) {
        class->bases_known = true;
        FOR_NODES (base, class->node->child->child)
            list_add(&engine.arena, &class->bases, run_in(class->unit, class->members.parent, base));
    }
    return &class->bases;
}

static const Value *read_super(const Node *node) {
    const Environment *environment = engine.environment;
    while (environment && !environment->class)
        environment = environment->parent;
    const List *bases = environment ? bases_of(environment->class) : &(List){0};
    const Value *base = bases->count ? bases->items[0] : &unknown_value;
    return VALUE(.name = base->name, .class = base->class, .own = closed_files(base->all));
}

/* In a variant, the object may be of a class that has its own version of a Java method. */
static Cell *overriding(Cell *method, const char *name) {
    const Function *caller = engine.frame->function, *callee = method->value ? method->value->function : NULL;
    const Value *object = caller && caller->shapes ? caller->shapes[0] : NULL;
    if (!object || !object->class || !callee || callee->node->flags & (FLAG_PRIVATE | FLAG_STATIC))
        return method;
    return class_cell(object->class, method_key(name)) ?: method;
}

const Value *read_name(const Node *node, bool for_call) {
    const char *name = node->text, *library = NULL;
    Cell *cell = for_call && language() == LANGUAGE_JAVA ? find_in_file(method_key(name)) : NULL;
    cell = cell ? overriding(cell, name) : NULL;
    if (!cell && !(for_call && language() == LANGUAGE_JAVA && islower((uint8_t)*name) &&
                   !unit_cell(engine.frame->unit, name)))
        cell = cell_find(name);
    if (!cell && equal(name, "super"))
        return read_super(node);
    if (!cell && !(cell = wildcard_cell(engine.frame->unit, name, &library)) && for_call &&
        language() == LANGUAGE_JAVA)
        cell = wildcard_cell(engine.frame->unit, method_key(name), &library);
    Cell *self = cell && cell->is_field ? find_in_file("this") : NULL;
    const Value *value = self ? member_of(cell_read(self), name, node, false) : cell ? cell_read(cell) : NULL;
    /* Whoever gets its address may change it. */
    if (value && node->flags & FLAG_ADDRESS && (value->kind == VALUE_WORD || value->kind == VALUE_NUMBER))
        cell_write(cell, value = &unknown_value);
    if (value && value->function && !for_call)
        value->function->escapes = true;
    if (value && cell->is_closed)
        return give_name(value, name, NULL, node);
    if (value)
        return value->kind == VALUE_UNKNOWN && !value->name ? value_named(value, JOIN("?", name, "")) : value;
    /* In Java, it may be the start of a package's name. */
    return give_name(language() == LANGUAGE_JAVA && islower((uint8_t)*name) ? VALUE(VALUE_MODULE)
                                                                            : &unknown_value,
                     name, library && language() != LANGUAGE_JAVA ? JOIN(library, ".", name) : NULL, node);
}

const Value *import_module(const Node *node) {
    const char *name = module_name(&engine.arena, language(), node->text);
    const char *path = language() == LANGUAGE_JAVA ? NULL
                                                   : module_find(&engine.arena, engine.program->tree,
                                                                 engine.frame->unit->file, node->text);
    const Value *module = give_name(VALUE(VALUE_MODULE, .path = path), name, NULL, node);
    if (!path || language() != LANGUAGE_SCRIPT)
        return module;
    Cell *cell = node->flags & FLAG_DEFAULT ? cell_in(path, "default") : NULL;
    cell = cell ? cell : cell_in(path, "exports");
    const Value *exported = cell ? cell_read(cell) : NULL;
    return !exported                                             ? module
           : exported->name && !equal(exported->name, "exports") ? exported
                                                                 : value_named(exported, name);
}

const Value *define_class(const Node *node) {
    Environment *outer = engine.environment;
    Class *class = NEW(Class, node, engine.frame->unit, engine.frame->home, {outer});
    const Value *value = VALUE(VALUE_CLASS, .name = node->text, .class = class);
    class->members.class = class;
    engine.environment = &class->members;
    /* Its own fields may be of its type. */
    if (language() >= LANGUAGE_JAVA && *node->text && !node->child->child)
        cell_write(cell_declare(outer, node->text), value);
    evaluate(node_child(node, 1));
    engine.environment = outer;
    return value;
}

static Class *class_without_keyword(const Function *member) {
    const Node *node = NEW(Node, NODE_CLASS, .text = member->name, .child = NEW(Node, .text = ""));
    Class *class = NEW(Class, node, member->unit, engine.frame->home, {member->closure});
    class->members.class = class;
    return class;
}

static bool is_free_method(const Item *item) {
    const Function *function = item->value->function;
    return item->key && function && !class_of(function);
}

static void add_method(Class *class, const char *name, const Value *method) {
    method->function->prototype = class;
    cell_declare(&class->members, name)->value = method;
}

void define_prototype(Function *constructor, const Value *methods) {
    if (!constructor->prototype)
        add_method(class_without_keyword(constructor), "constructor",
                   VALUE(VALUE_FUNCTION, .function = constructor));
    for (unsigned i = 0; i < methods->count; i++)
        if (is_free_method(&methods->items[i]))
            add_method(constructor->prototype, methods->items[i].key, methods->items[i].value);
}

void define_methods(const Value *record) {
    Class *class = NULL;
    for (unsigned i = 0; i < record->count; i++) {
        const Item *item = &record->items[i];
        if (!is_free_method(item) || isupper((uint8_t)*item->key))
            continue;
        class = class ? class : class_without_keyword(item->value->function);
        add_method(class, item->key, item->value);
    }
}

static Cell *only_implementation(const char *folder, const char *name) {
    const char *found = program_find_implementation(engine.program, folder, name);
    return found ? package_cell(folder, found) : NULL;
}

/* What is called through a Java interface is most often the class that is named after it, or its only one. */
static Cell *implementation_cell(Class *class, const char *name) {
    const char *folder = folder_of(&engine.arena, class->unit->file->path),
               *longer = JOIN(class->node->text, "Impl", "");
    Cell *cell = package_cell(folder, longer);
    cell = cell ? cell : package_cell(JOIN(folder, "impl/", ""), longer);
    cell = cell ? cell : only_implementation(folder, class->node->text);
    cell = cell ? cell : only_implementation(JOIN(folder, "impl/", ""), class->node->text);
    return cell && cell->is_closed                     ? cell
           : cell && cell->value && cell->value->class ? table_get(&cell->value->class->members.cells, name)
                                                       : NULL;
}

Cell *class_cell(Class *class, const char *name) {
    Cell *cell = table_get(&class->members.cells, name);
    if (cell && language() == LANGUAGE_JAVA && cell->value && cell->value->function &&
        !node_child(cell->value->function->node, 2)->kind)
        return implementation_cell(class, name) ?: cell;
    if (!cell && class->unit->file->language == LANGUAGE_GO) {
        const char *method = JOIN(class->node->text, ".", name),
                   *folder = folder_of(&engine.arena, class->unit->file->path);
        cell = class->node->flags & FLAG_ABSTRACT ? only_implementation(folder, name) : unit_cell(class->unit, method) ?: package_cell(folder, method);
    }
    if (cell || class->searching || is_too_deep())
        return cell;
    class->searching = true;
    FOR_EACH (const Value, base, bases_of(class))
        cell = !cell && base->class ? class_cell(base->class, name) : cell;
    FOR_EACH (const Value, base, &class->bases)
        cell = !cell && closed_files(base->all)
                   ? NEW(Cell, value_tainted(closed_files(base->all)), .is_closed = true)
                   : cell;
    class->searching = false;
    engine.fuel--;
    return cell;
}

const Value *class_constructor(Class *class) {
    Cell *cell = class_cell(
        class, class->unit->file->language == LANGUAGE_PYTHON ? "__init__" : method_key("constructor"));
    return cell && cell->value && cell->value->function ? cell->value : NULL;
}

const char *library_base(Class *class, unsigned depth) {
    FOR_EACH (const Value, base, depth < 8 ? bases_of(class) : &(List){0})
        return base->class ? library_base(base->class, depth + 1) : base->name;
    return NULL;
}
