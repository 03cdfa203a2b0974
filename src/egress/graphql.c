#include "egress/graphql.h"

#include <ctype.h>

#include "base/error.h"
#include "base/json.h"

#define NAME 'a'
#define STRING '"'
#define END 0
#define MAX_DEPTH 100

typedef struct Lexer {
    const char *next;
    char token; /* NAME, STRING, END, or a punctuator */
    const char *name;
    size_t name_length;
    Strings *strings;
} Lexer;

/* Ordinary strings are also JSON's. Block strings have an escape that parsers have disagreed on. */
static int read_string(Lexer *lexer) {
    const char *end = lexer->next + 1;
    if (starts_with(lexer->next, "\"\"\""))
        return fail("it has a block string: pass that text as a variable");
    while (*end && *end != '"')
        end += *end == '\\' && end[1] ? 2 : 1;
    AUTO_JSON json_t *value =
        *end ? json_loadb(lexer->next, (size_t)(end + 1 - lexer->next), JSON_DECODE_ANY, NULL) : NULL;
    if (!value || end[1] == '"')
        return fail("it has a malformed string");
    strings_add(lexer->strings, json_string_value(value));
    lexer->next = end + 1;
    return 0;
}

static int advance(Lexer *lexer) {
    while (*(lexer->next += strspn(lexer->next, " \t\r\n,")) == '#') {
        while (isprint((uint8_t)*lexer->next))
            lexer->next++;
        if (*lexer->next && *lexer->next != '\n' && !starts_with(lexer->next, "\r\n"))
            return fail("a comment in it is not plain ASCII");
    }
    lexer->token = *lexer->next;
    if (lexer->token == STRING)
        return read_string(lexer);
    for (lexer->name = lexer->next; isalnum((uint8_t)*lexer->next) || *lexer->next == '_';)
        lexer->next++;
    if ((lexer->name_length = (size_t)(lexer->next - lexer->name)))
        lexer->token = NAME;
    else if (!strchr("!$&().:=@[]{}|+-", lexer->token))
        return fail("it has a character that GraphQL does not");
    else
        lexer->next += lexer->token != END;
    return 0;
}

static bool at_word(const Lexer *lexer, const char *word) {
    return lexer->token == NAME && lexer->name_length == strlen(word) && starts_with(lexer->name, word);
}

/* From an opening bracket to just after its partner. */
static int skip_group(Lexer *lexer) {
    char closers[MAX_DEPTH];
    size_t depth = 0;
    do {
        const char *opener = lexer->token ? strchr("({[", lexer->token) : NULL;
        if (opener && depth < MAX_DEPTH)
            closers[depth++] = (char)(*opener == '(' ? ')' : *opener == '{' ? '}' : ']');
        else if (opener || lexer->token == END ||
                 (strchr(")}]", lexer->token) && (!depth || closers[--depth] != lexer->token)))
            return fail("its brackets do not match, or are nested too deeply");
        if (advance(lexer) < 0)
            return -1;
    } while (depth > 0);
    return 0;
}

static int read_mutation(Lexer *lexer, Strings *fields) {
    if (advance(lexer) < 0)
        return -1;
    while (lexer->token == NAME) {
        AUTO_FREE char *name = string_from(lexer->name, lexer->name_length);
        if (advance(lexer) < 0)
            return -1;
        /* That was an alias, and the field's name follows. */
        if (lexer->token == ':') {
            if (advance(lexer) < 0 || lexer->token != NAME)
                return fail("an alias in it has no field");
            continue;
        }
        strings_add(fields, name);
        if ((lexer->token == '(' && skip_group(lexer) < 0) || (lexer->token == '{' && skip_group(lexer) < 0))
            return -1;
    }
    return lexer->token == '}' ? advance(lexer)
                               : fail("a mutation in it has a fragment or a directive at its top");
}

static int read_definition(Lexer *lexer, Strings *fields) {
    bool mutation = at_word(lexer, "mutation");
    if (!mutation && lexer->token != '{' && !at_word(lexer, "query") && !at_word(lexer, "fragment"))
        return fail("it holds something other than queries, mutations and fragments");
    while (lexer->token != '{') {
        if (lexer->token != '(' && lexer->token != NAME)
            return fail("an operation in it is malformed, or has a directive");
        if ((lexer->token == '(' ? skip_group(lexer) : advance(lexer)) < 0)
            return -1;
    }
    return mutation ? read_mutation(lexer, fields) : skip_group(lexer);
}

int graphql_read(const char *document, Strings *fields, Strings *strings) {
    Lexer lexer = {.next = document, .strings = strings};
    if (advance(&lexer) < 0)
        return -1;
    do {
        if (read_definition(&lexer, fields) < 0)
            return -1;
    } while (lexer.token != END);
    return 0;
}
