#include "policy/rule.h"

#include <ctype.h>
#include <fnmatch.h>
#include <strings.h>

#include "base/buffer.h"
#include "base/error.h"

#define RULE_MAX_LENGTH 1024

void rule_free(Rule *rule) {
    strings_free(&rule->methods);
    free(rule->path);
    free(rule->text);
    *rule = (Rule){0};
}

static int parse_methods(char *list, Rule *rule) {
    static const char *const known[] = {"GET",   "HEAD",   "POST",    "PUT",
                                        "PATCH", "DELETE", "OPTIONS", METHOD_WEBSOCKET};
    for (const char *word; (word = strsep(&list, ", "));) {
        size_t i = 0;
        while (i < COUNT_OF(known) && strcasecmp(word, known[i]) != 0)
            i++;
        if (i < COUNT_OF(known))
            strings_add(&rule->methods, known[i]);
        else if (*word)
            return fail(
                "\"%s\" is not an HTTP method; each rule names one host, as [METHOD,... ]HOST[:PORT][/PATH]",
                word);
    }
    return 0;
}

static int parse_path(const char *path, Rule *rule) {
    for (const char *next = path; *next; next++)
        if (!isgraph((uint8_t)*next) || (strchr("?#%\\[;", *next) && !starts_with(next, "%2F")))
            return fail("the path %s cannot hold \"%c\": write it decoded but for %%2F, and without a query",
                        path, *next);
    if (strstr(path, "//") || strstr(path, "/../") || strstr(path, "/./") || ends_with(path, "/.."))
        return fail("the path %s has an empty, . or .. segment", path);
    size_t length = strlen(path) - ends_with(path, "/");
    while (length > 2 && starts_with(path + length - 2, "**"))
        length--;
    /* A path covers what is below it anyway. But after another *, the last one asks for a further segment. */
    if (length >= 2 && starts_with(path + length - 2, "/*") &&
        !(length >= 4 && starts_with(path + length - 4, "/*")))
        length -= 2;
    if (memmem(path, length, "**", 2))
        return fail(
            "the path %s has ** before its end; * stands for a part of one segment, and nothing for several",
            path);
    rule->path = length ? string_from(path, length) : NULL;
    return 0;
}

static char *format(const Rule *rule) {
    Buffer text = {0};
    for (size_t i = 0; i < rule->methods.count; i++)
        buffer_printf(&text, "%s%s", rule->methods.items[i], i + 1 < rule->methods.count ? "," : " ");
    buffer_printf(&text, "%s%s%s", rule->tcp ? "tcp://" : "",
                  !rule->wildcard    ? ""
                  : *rule->host.name ? "*."
                                     : "*",
                  rule->host.name);
    if (rule->port)
        buffer_printf(&text, ":%u", rule->port);
    buffer_printf(&text, "%s", rule->path ? rule->path : "");
    return (char *)text.data;
}

static int parse_host(const char *text, size_t length, Rule *rule) {
    rule->wildcard = *text == '*';
    if (rule->wildcard && (length == 1 || (text[1] == ':' && parse_port(text + 2, length - 2, &rule->port))))
        return 0;
    size_t skipped = starts_with(text, "*.") ? 2 : 0;
    if (memchr(text + skipped, '*', length - skipped))
        return fail("in \"%.*s\", a * can only lead the name, as in *.example.com", (int)length, text);
    if (memchr(text, ',', length))
        return fail("\"%.*s\" names several hosts: give a rule for each", (int)length, text);
    return host_from_user(text + skipped, length - skipped, &rule->host, &rule->port);
}

int rule_parse(const char *text, Rule *rule) {
    AUTO_FREE char *copy = string_copy(text + strspn(text, " "));
    for (size_t length = strlen(copy); length > 0 && copy[length - 1] == ' ';)
        copy[--length] = 0;
    char *space = strrchr(copy, ' '), *rest = space ? space + 1 : copy;
    *rule = (Rule){0};
    if (strlen(copy) > RULE_MAX_LENGTH)
        return fail("a rule is longer than %d bytes", RULE_MAX_LENGTH);
    if (space && (*space = 0, parse_methods(copy, rule) < 0))
        return -1;
    uint16_t usual_port = !strncasecmp(rest, "https://", 8) ? 443 : !strncasecmp(rest, "http://", 7) ? 80 : 0;
    rule->tcp = !strncasecmp(rest, "tcp://", 6);
    if (usual_port || rule->tcp)
        rest = strchr(rest, '/') + 2;
    size_t length = strcspn(rest, "/");
    if (starts_with(rest + length - (length > 0), "://"))
        return fail(
            "\"%s\" has an unknown scheme: for protocols other than HTTP and TLS, write tcp://HOST:PORT",
            rest);
    if (parse_host(rest, length, rule) < 0 || parse_path(rest + length, rule) < 0)
        return -1;
    rule->port = rule->port ? rule->port : usual_port;
    if (rule->tcp && (rule->wildcard || !rule->port || rule_is_limited(rule)))
        return fail("a plain TCP rule names one exact host and its port, and nothing else: tcp://HOST:PORT");
    rule->text = format(rule);
    return 0;
}

bool rule_is_limited(const Rule *rule) {
    return rule->methods.count || rule->path;
}

static bool matches_name(const Rule *rule, const char *name) {
    return rule->wildcard ? !*rule->host.name || host_is_under(name, rule->host.name)
                          : equal(name, rule->host.name);
}

bool rule_matches_host(const Rule *rule, const char *name, uint16_t port, bool denying) {
    return matches_name(rule, name) &&
           (rule->port ? port == rule->port : denying || port == 80 || port == 443);
}

size_t rule_closeness(const Rule *rule, const char *name, uint16_t port) {
    return !rule_matches_host(rule, name, port, false) ? 0
           : rule->wildcard                            ? strlen(rule->host.name)
                                                       : SIZE_MAX;
}

char *path_with_slashes(const char *path) {
    char *copy = string_copy(path), *end = copy;
    for (; *path; path += starts_with(path, "%2F") ? 3 : 1)
        *end++ = (char)(starts_with(path, "%2F") ? '/' : *path);
    *end = 0;
    return copy;
}

static bool matches_path(const Rule *rule, const char *path, bool denying) {
    if (!rule->path)
        return true;
    AUTO_FREE char *pattern = path_with_slashes(rule->path);
    AUTO_FREE char *parted = path_with_slashes(path);
    int flags = FNM_PATHNAME | FNM_LEADING_DIR | (denying ? FNM_CASEFOLD : 0);
    int readings = (fnmatch(rule->path, path, flags) == 0) + (fnmatch(pattern, parted, flags) == 0);
    return readings >= (denying ? 1 : 2);
}

bool rule_matches_request(const Rule *rule, const char *method, const char *path, bool denying) {
    bool as_get = equal(method, "HEAD") || (denying && equal(method, METHOD_WEBSOCKET));
    return (!rule->methods.count || strings_contain(&rule->methods, method) ||
            (as_get && strings_contain(&rule->methods, "GET"))) &&
           matches_path(rule, path, denying);
}

bool rule_covers(const Rule *outer, const Rule *inner) {
    bool same_host = outer->wildcard == inner->wildcard && equal(outer->host.name, inner->host.name);
    if (!(same_host || (outer->wildcard && matches_name(outer, inner->host.name))) ||
        (inner->tcp && !outer->tcp) ||
        !(outer->port == inner->port || (!outer->port && (inner->port == 80 || inner->port == 443))) ||
        (outer->methods.count && !inner->methods.count))
        return false;
    for (size_t i = 0; i < inner->methods.count; i++)
        if (outer->methods.count && !strings_contain(&outer->methods, inner->methods.items[i]))
            return false;
    return matches_path(outer, inner->path ? inner->path : "", false);
}

int check_variable_name(const char *name, size_t length) {
    bool valid = length > 0 && !isdigit((uint8_t)*name);
    for (size_t i = 0; i < length; i++)
        valid = valid && (isalnum((uint8_t)name[i]) || name[i] == '_');
    return valid ? 0 : fail("\"%.*s\" is not the name of an environment variable", (int)length, name);
}

char *secret_parse(const char *text, Strings *hosts) {
    size_t length = strcspn(text, "@");
    /* It may be the value itself, so it is not repeated. */
    if (!text[length] || check_variable_name(text, length) < 0) {
        fail("a secret is written NAME@HOST[:PORT][,HOST...], where NAME is the variable that holds its "
             "value");
        return NULL;
    }
    for (const char *next = text + length; *next; next += strcspn(next, ",")) {
        Host host;
        uint16_t port = 0;
        next += 1 + strspn(next + 1, " ");
        if (*next == '*' ? fail("a secret goes to exact hosts only, not to %s", next)
                         : host_from_user(next, strcspn(next, ","), &host, &port))
            return NULL;
        strings_add_owned(hosts, string_format("%s:%u", host.name, port ? port : 443));
    }
    return string_from(text, length);
}

bool has_rule_for(const Strings *rules, const Host *host, uint16_t port) {
    for (size_t i = 0; i < rules->count; i++) {
        AUTO_RULE Rule rule = {0};
        if (rule_parse(rules->items[i], &rule) == 0 && rule_matches_host(&rule, host->name, port, false))
            return true;
    }
    return false;
}
