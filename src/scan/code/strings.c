/* Building texts, and what a text so far says about the place of the next part. */
#include <ctype.h>
#include <strings.h>

#include "scan/code/engine.h"

const Value *value_text(const char *text) {
    return VALUE(VALUE_TEXT, !strchr(text, *HOLE), .text = text);
}

static bool is_word_at(const char *text, const char *at, const char *word) {
    size_t length = strlen(word);
    return strncasecmp(at, word, length) == 0 &&
           (at == text || !(isalnum((uint8_t)at[-1]) || at[-1] == '_')) && !isalnum((uint8_t)at[length]) &&
           at[length] != '_';
}

bool looks_like_sql(const char *text) {
    static const char *const pairs[][2] = {
        {"select", "from"}, {"insert", "into"},    {"replace", "into"},  {"update", "set"},
        {"delete", "from"}, {"merge", "into"},     {"drop", "table"},    {"create", "table"},
        {"alter", "table"}, {"truncate", "table"}, {"from", "where"},    {"order", "by"},
        {"alter", "user"},  {"create", "user"},    {"drop", "database"}, {"create", "database"}};
    unsigned begun = 0;
    for (const char *at = text; at && *at; at++)
        for (size_t i = 0; (at == text || !isalnum((uint8_t)at[-1])) && i < COUNT_OF(pairs); i++) {
            const char *word = pairs[i][begun >> i & 1];
            if ((*at | ' ') != *word || !is_word_at(text, at, word))
                continue;
            if (begun >> i & 1)
                return true;
            begun |= 1U << i;
        }
    const char *start = text ? text + strspn(text, " \n\t({" HOLE) : "";
    return starts_with(start, "SELECT ") || starts_with(start, "CALL ") || starts_with(start, "EXEC ") ||
           starts_with(start, "WHERE ");
}

/* There, a placeholder could stand. In place of a table's name none can, so that is not the same mistake. */
static bool expects_sql_value(const char *text) {
    static const char *const words[] = {"like", "ilike", "limit", "offset", "between", "order by"};
    const char *end = text + strlen(text);
    unsigned quotes = 0;
    for (const char *next = text; *next; next++)
        quotes += *next == '\'';
    while (end > text && strchr(" \n\t\"%", end[-1]))
        end--;
    if (end == text || quotes % 2 || strchr("=<>", end[-1]))
        return end > text;
    const char *open = strrchr(text, '(');
    if (open && strchr("(,", end[-1]) && !strchr(open, ')')) {
        for (end = open; end > text && isspace((uint8_t)end[-1]);)
            end--;
        return (end - text >= 2 && is_word_at(text, end - 2, "in")) ||
               (end - text >= 6 && is_word_at(text, end - 6, "values"));
    }
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if ((size_t)(end - text) >= strlen(words[i]) && is_word_at(text, end - strlen(words[i]), words[i]))
            return true;
    return false;
}

static const char *text_or_hole(const Value *value) {
    return value->text && value->kind != VALUE_LIST && (value->exact || *value->text) ? value->text : HOLE;
}

static bool has_letters(const char *text) {
    return text[strspn(text, HOLE)] != 0;
}

const Value *value_concat(const Value *left, const Value *right) {
    const char *before = text_or_hole(left), *after = text_or_hole(right);
    bool exact = left->exact && right->exact && left->text && right->text && left->kind != VALUE_LIST &&
                 right->kind != VALUE_LIST;
    unsigned place = right->all && *after == *HOLE && expects_sql_value(before) ? TAINT_SQL_VALUE : 0;
    const Taint *taints =
        taints_union(has_letters(after) ? taints_marked(left->all, 0, TAINT_BUILT) : left->all,
                     has_letters(before) ? taints_marked(right->all, 0, TAINT_BUILT | place) : right->all);
    const char *text =
        text_shorten(&engine.arena, JOIN(before, after + (*after == *HOLE && ends_with(before, HOLE)), ""));
    return VALUE(VALUE_TEXT, exact && !strchr(text, *HOLE), .text = text, .own = taints,
                 .literal = !exact               ? (Site){0}
                            : left->literal.node ? left->literal
                                                 : right->literal);
}

/* One byte is then one character, and no escape is left in it. */
static bool is_plain_constant(const Value *value) {
    if (!value || value->kind != VALUE_TEXT || !value->exact)
        return false;
    for (const char *next = value->text; *next; next++)
        if (!isascii(*next) || *next == '\\')
            return false;
    return true;
}

static bool read_bound(const Value *bound, int64_t length, int64_t *place) {
    if (!bound || is_null(bound))
        return true;
    if (!is_number(bound, place))
        return false;
    *place += *place < 0 ? length : 0;
    *place = *place < 0 ? 0 : *place > length ? length : *place;
    return true;
}

const Value *value_slice(const Value *whole, const Value *start, const Value *end) {
    bool is_list = whole->kind == VALUE_LIST && whole->exact;
    if (!is_list && !is_plain_constant(whole))
        return NULL;
    int64_t length = is_list ? whole->count : (int64_t)strlen(whole->text), from = 0, to = length;
    if (!read_bound(start, length, &from) || !read_bound(end, length, &to))
        return NULL;
    if (!is_list)
        return value_text(arena_text(&engine.arena, whole->text + from, to > from ? (size_t)(to - from) : 0));
    const Value *list = VALUE(VALUE_LIST, true);
    for (; from < to; from++)
        list = value_with_item(list, NULL, whole->items[from].value);
    return list;
}

const Value *value_split(const Value *whole, const Value *separator) {
    if (whole->kind != VALUE_TEXT || !is_plain_constant(separator) || !*separator->text ||
        (!whole->exact && !strchr(whole->text, *HOLE)))
        return NULL;
    const Value *list = VALUE(VALUE_LIST, true);
    const char *rest = whole->text, *known = rest + strcspn(rest, HOLE);
    for (const char *end; (end = strstr(rest, separator->text)) && end < known;
         rest = end + strlen(separator->text)) {
        Value part = *value_text(arena_text(&engine.arena, rest, (size_t)(end - rest)));
        part.exact = whole->exact;
        list = value_with_item(list, NULL, value_of(part));
    }
    if (whole->exact)
        return value_with_item(list, NULL, value_text(rest));
    return whole->all ? value_with_taints(list, taints_stepped(whole->all, RELATION_METHOD, "split")) : NULL;
}

const Value *value_words(const Value *whole) {
    if (whole->kind != VALUE_TEXT || *whole->text == ' ' || strstr(whole->text, "  ") ||
        ends_with(whole->text, " ") || strpbrk(whole->text, "\t\n"))
        return NULL;
    /* Data that was joined with nothing may be the whole text, and so its first word. */
    FOR_TAINTS (taint, whole->all)
        if (!(taint->flags & TAINT_BUILT))
            return NULL;
    return value_split(whole, value_text(" "));
}

static const Value *in_one_case(const char *text, bool upper) {
    char *copy = arena_text(&engine.arena, text, strlen(text));
    for (char *next = copy; *next; next++)
        *next = (char)(upper ? toupper(*next) : tolower(*next));
    return value_text(copy);
}

const Value *text_fold(const Value *text, const char *method, const Value *argument) {
    if (!is_plain_constant(text) || (argument && !is_plain_constant(argument)))
        return NULL;
    if (strcasestr(method, "upper") || strcasestr(method, "lower"))
        return in_one_case(text->text, strcasestr(method, "upper"));
    if (starts_with(method, "len"))
        return value_number((int64_t)strlen(text->text));
    if (!argument)
        return NULL;
    const char *found = strstr(text->text, argument->text);
    if (starts_with(method, "starts") || equal(method, "HasPrefix"))
        return value_word(found == text->text ? "true" : "false");
    if (starts_with(method, "ends") || equal(method, "HasSuffix"))
        return value_word(ends_with(text->text, argument->text) ? "true" : "false");
    if (equal(method, "Contains"))
        return value_word(found ? "true" : "false");
    return value_number(found ? found - text->text : -1);
}

static const Value *format_argument(const Value *arguments, const char *key) {
    if (arguments->kind != VALUE_LIST && arguments->kind != VALUE_RECORD && isdigit((uint8_t)*key))
        return arguments;
    const Value *item = value_item(arguments, key);
    return item ? item
                : value_tainted(arguments->kind == VALUE_LIST
                                    ? arguments->own
                                    : taints_stepped(arguments->own, RELATION_MEMBER, key));
}

/* Returns what follows the field, or NULL if there is none at `text`. */
static const char *read_field(const char *text, const char **key, bool *numeric) {
    const char *next = text + 1, *end;
    *key = "";
    if (*text == '{' || starts_with(text, "%(")) {
        next += *text == '%';
        if (!(end = strchr(next, *text == '{' ? '}' : ')')))
            return NULL;
        *key = arena_text(&engine.arena, next, strcspn(next, "}):!.[,"));
        *numeric = *text == '{' && end[-1] == 'd' && memchr(next, ':', (size_t)(end - next));
        if (*text == '{')
            return strchr(*key, ' ') || strchr(*key, '"') ? NULL : end + 1;
        next = end + 1;
    } else if (*text != '%') {
        return NULL;
    }
    size_t digits = strspn(next + (*next == '['), "0123456789");
    if (digits && next[digits + (*next == '[')] == (*next == '[' ? ']' : '$'))
        *key = value_number(strtol(next + (*next == '['), NULL, 10) - 1)->text;
    next += strspn(next, "0123456789$[]#+-.*");
    *numeric = *next && strchr("dfixXeg", *next);
    return isalpha((uint8_t)*next) ? next + 1 : NULL;
}

const Value *value_format(const Value *format, const Value *arguments, char opening) {
    if (!format->text || strchr(format->text, *HOLE) || !format->exact) {
        const char *text = text_or_hole(format), *field = strchr(text, opening);
        const Value *start =
            field ? value_text(arena_text(&engine.arena, text, (size_t)(field - text))) : format;
        const Value *whole =
            value_concat(value_concat(start, value_tainted(arguments->all)), value_text(field ? field : ""));
        return value_with_taints(whole, format->all);
    }
    const Value *result = value_text("");
    const char *rest = format->text, *key, *after;
    int64_t position = 0;
    bool numeric;
    for (const char *next = rest; *next; next++) {
        if (*next != opening || (next[1] == *next && next++) || !(after = read_field(next, &key, &numeric)))
            continue;
        const Value *part = format_argument(arguments, *key ? key : value_number(position++)->text);
        result = value_concat(result, value_text(arena_text(&engine.arena, rest, (size_t)(next - rest))));
        result = value_concat(result, numeric ? &unknown_value : part);
        rest = after;
        next = after - 1;
    }
    return value_concat(result, value_text(rest));
}
