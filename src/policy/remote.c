#include "policy/remote.h"

#include <stdio.h>
#include <strings.h>

#include "base/error.h"
#include "policy/items.h"

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define HTTPS_PORT 443

static int take_path(const char *text, RemoteAddress *address) {
    AUTO_FREE char *path = string_copy(text + strspn(text, "/"));
    for (size_t length = strlen(path); length && path[length - 1] == '/';)
        path[--length] = 0;
    if ((address->suffixed = ends_with(path, ".git")))
        path[strlen(path) - strlen(".git")] = 0;
    AUTO_FREE char *framed = string_format("/%s/", path);
    if (strlen(path) > REMOTE_MAX_PATH || path[strspn(path, LETTERS_AND_DIGITS "/._~+-")] ||
        strstr(framed, "//") || strstr(framed, "/./") || strstr(framed, "/../"))
        return fail(
            "the repository's path must be like OWNER/NAME, in up to %d letters, digits and . _ ~ + -",
            REMOTE_MAX_PATH);
    snprintf(address->path, sizeof address->path, "%s", path);
    return 0;
}

int remote_parse(const char *text, RemoteAddress *address) {
    bool web = strncasecmp(text, "https://", 8) == 0, has_scheme = strstr(text, "://");
    const char *start = has_scheme ? strstr(text, "://") + 3 : text;
    const char *end = start + strcspn(start, has_scheme ? "/" : ":");
    const char *at = memrchr(start, '@', (size_t)(end - start));
    *address = (RemoteAddress){0};
    if (!*end || (has_scheme ? !web && strncasecmp(text, "ssh://", 6) != 0 : !at))
        return fail("a repository is written https://HOST/OWNER/NAME, ssh://HOST/OWNER/NAME or "
                    "git@HOST:OWNER/NAME");
    if (web && at)
        return fail("the repository's URL holds a login: leave it out, and see git.token in the policy");
    start = at ? at + 1 : start;
    if (host_from_user(start, (size_t)(end - start), &address->host, &address->port) < 0)
        return -1;
    /* The port of its SSH server says nothing about that of its web server. */
    address->port = web && address->port ? address->port : HTTPS_PORT;
    return take_path(end + 1, address);
}

char *remote_origin(const RemoteAddress *address) {
    return address->port == HTTPS_PORT ? string_format("https://%s", address->host.name)
                                       : string_format("https://%s:%u", address->host.name, address->port);
}

char *remote_identity(const RemoteAddress *address) {
    AUTO_FREE char *origin = remote_origin(address);
    return string_format("%s/%s", origin, address->path);
}

char *remote_url(const RemoteAddress *address) {
    AUTO_FREE char *identity = remote_identity(address);
    return string_format("%s%s", identity, address->suffixed ? ".git" : "");
}

bool remote_same_server(const RemoteAddress *a, const RemoteAddress *b) {
    return equal(a->host.name, b->host.name) && a->port == b->port;
}

char *repository_item(const char *text) {
    RemoteAddress address;
    if (equal(text, "none"))
        return string_copy(text);
    return remote_parse(text, &address) < 0 ? NULL : remote_url(&address);
}

char *branch_pattern_item(const char *text) {
    const char *name = text + (starts_with(text, "refs/heads/") ? strlen("refs/heads/") : 0);
    if (!*name || strpbrk(name, " \t\r\n\\~^:?[") || starts_with(name, "refs/"))
        return fail("\"%s\" is not a branch's name, or a pattern such as release/*", text), NULL;
    return string_copy(name);
}

char *api_item(const char *text) {
    size_t length = strlen(text);
    if (!equal(text, "auto") &&
        (!starts_with(text, "https://") || strchr("/", text[8]) || strpbrk(text, " \t\r\n@?#")))
        return fail("an https:// URL without a login is needed, or auto"), NULL;
    while (text[length - 1] == '/')
        length--;
    return string_from(text, length);
}

char *login_item(const char *text) {
    if (!*text || strlen(text) > 100 || text[strspn(text, LETTERS_AND_DIGITS "._@+-")])
        return fail("it must have from 1 to 100 letters, digits and . _ @ + -"), NULL;
    return string_copy(text);
}

char *none_or_file_item(const char *text) {
    return equal(text, "none") ? string_copy(text) : file_item(text);
}
