#include "policy/items.h"

#include <ctype.h>
#include <limits.h>
#include <seccomp.h>
#include <strings.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "policy/credential.h"
#include "policy/remote.h"
#include "policy/rule.h"
#include "wire/guard.h"

#define REJECT(...) (fail(__VA_ARGS__), NULL)
#define NOT_A_NAME "that looks like a credential itself: give the name of the variable that holds it"

const char *const preset_names[] = {"npm", "pypi", "crates", "go", "debian", NULL};

bool is_preset(const char *name) {
    for (const char *const *known = preset_names; *known; known++)
        if (equal(name, *known))
            return true;
    return false;
}

char *variable_item(const char *text) {
    if (has_credential_shape(text))
        return REJECT(NOT_A_NAME);
    return check_variable_name(text, strlen(text)) < 0 ? NULL : string_copy(text);
}

char *assignment_item(const char *text) {
    return check_variable_name(text, strcspn(text, "=")) < 0 ? NULL : string_copy(text);
}

char *relative_path_item(const char *text) {
    if (!*text || *text == '/' || equal(text, "..") || starts_with(text, "../") || strstr(text, "/../") ||
        ends_with(text, "/.."))
        return REJECT("\"%s\" is not inside the workspace: give a path from its top, without ..", text);
    return string_copy(text);
}

char *preset_item(const char *text) {
    return is_preset(text) ? string_copy(text)
                           : REJECT("\"%s\" is not one of npm, pypi, crates, go, debian", text);
}

char *deny_item(const char *text) {
    AUTO_RULE Rule rule = {0};
    if (is_preset(text))
        return REJECT(
            "%s is a preset: to go without it, give --no-presets, or leave it out of network.presets", text);
    if (rule_parse(text, &rule) < 0)
        return NULL;
    /* With a port, or it would read as the preset. */
    return is_preset(rule.text) ? REJECT("the host %s needs a port", rule.text) : TAKE(rule.text);
}

char *allow_item(const char *text) {
    AUTO_RULE Rule rule = {0};
    if (is_preset(text))
        return REJECT("%s is a preset, and belongs in network.presets", text);
    if (rule_parse(text, &rule) < 0)
        return NULL;
    if (rule.wildcard && !*rule.host.name)
        return REJECT("* would allow every host: name them, or their domain as *.example.com");
    if (!rule.wildcard && host_is_metadata(rule.host.name))
        return REJECT("%s is a cloud's metadata service, which is never allowed", rule.host.name);
    return deny_item(text);
}

static int parse_bare_host(const char *text, size_t length, Host *host) {
    uint16_t port;
    if (host_from_user(text, length, host, &port) < 0)
        return -1;
    return port ? fail("a host without a port is needed here, not \"%.*s\"", (int)length, text) : 0;
}

char *host_item(const char *text) {
    Host host;
    return parse_bare_host(text, strlen(text), &host) < 0 ? NULL : string_copy(host.name);
}

char *resolve_item(const char *text) {
    Host host;
    struct in6_addr address;
    const char *sign = strchr(text, '=');
    if (!sign)
        return REJECT("\"%s\" is not of the form HOST=ADDRESS", text);
    bool bracketed = sign[1] == '[' && ends_with(sign, "]");
    AUTO_FREE char *literal = string_from(sign + 1 + bracketed, strlen(sign + 1) - (bracketed ? 2 : 0));
    if (parse_bare_host(text, (size_t)(sign - text), &host) < 0)
        return NULL;
    if (!address_parse(literal, &address))
        return REJECT("\"%s\" is not an IP address", literal);
    if (address_classify(&address) == ADDRESS_METADATA)
        return REJECT("%s is a cloud's metadata service, which is never allowed", literal);
    return string_format("%s=%s", host.name, literal);
}

char *publish_item(const char *text) {
    const char *colon = strchr(text, ':'), *last = colon ? colon + 1 : text;
    uint16_t outer = 0, inner;
    if (!parse_port(last, strlen(last), &inner) ||
        !(starts_with(text, "0:") || parse_port(text, strcspn(text, ":"), &outer)))
        return REJECT("\"%s\" is not PORT or HOST_PORT:PORT", text);
    return string_format("%u:%u", outer, inner);
}

char *file_item(const char *text) {
    char *path = realpath(text, NULL);
    if (!path)
        fail_errno("cannot read %s", text);
    return path;
}

char *secret_item(const char *text) {
    AUTO_STRINGS Strings hosts = {0};
    AUTO_FREE char *name = secret_parse(text, &hosts);
    Buffer normal = {0};
    if (!name)
        return NULL;
    if (has_credential_shape(name))
        return REJECT(NOT_A_NAME);
    for (size_t i = 0; i < hosts.count; i++)
        buffer_printf(&normal, "%s%s%s", i ? "" : name, i ? "," : "@", hosts.items[i]);
    return (char *)normal.data;
}

char *place_item(const char *text) {
    Host host;
    uint16_t port = 0;
    return host_from_user(text, strlen(text), &host, &port) < 0
               ? NULL
               : string_format("%s:%u", host.name, port ? port : 443);
}

char *header_item(const char *text) {
    AUTO_FREE char *name = string_copy(text);
    for (char *next = name; *next; next++)
        *next = (char)tolower((uint8_t)*next);
    if (!*name || name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_")])
        return REJECT("\"%s\" is not the name of a header", text);
    return TAKE(name);
}

char *proxy_item(const char *text) {
    Host host;
    uint16_t port;
    if (equal(text, "auto") || equal(text, "none"))
        return string_copy(text);
    if (strchr(text, '@'))
        return REJECT("a proxy's password does not belong in a policy: put the whole URL in HTTPS_PROXY");
    if (strncasecmp(text, "http://", 7) != 0 ||
        host_parse_authority(text + 7, strcspn(text + 7, "/"), &host, &port) == HOST_MALFORMED)
        return REJECT("\"%s\" is not auto, none, or http://HOST:PORT", text);
    return string_format("http://%s:%u", host.name, port ? port : 80);
}

char *image_item(const char *text) {
    return check_name("image", text) < 0 ? NULL : string_copy(text);
}

char *guest_path_item(const char *text) {
    if (!*text || strlen(text) > 1024 || strpbrk(text, "*?") || (*text == '~' && text[1] != '/'))
        return REJECT("\"%s\" is not one path: there are no patterns here, but a folder covers all in it",
                      text);
    if (starts_with(text, "/proc") && strchr("/", text[5]))
        return REJECT("nothing in /proc can be watched");
    return *text == '/' ? string_copy(text) : relative_path_item(text);
}

char *allowed_call_item(const char *text) {
    GuardRule rule = guard_rule_of_call(text);
    if (seccomp_syscall_resolve_name(text) < 0)
        return REJECT("\"%s\" is not a system call of x86-64", text);
    return rule ? REJECT("%s is a trap: guard.%s decides on it", text, guard_rule_name(rule))
                : string_copy(text);
}

char *denied_call_item(const char *text) {
    static const char *const needed[] = {"sendmsg", "read", "write", "close", "execve", "exit_group"};
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (equal(text, needed[i]))
            return REJECT("no command can start without %s", text);
    return allowed_call_item(text);
}

char *webhook_item(const char *text) {
    bool is_url = (starts_with(text, "https://") || starts_with(text, "http://")) && strstr(text, "//")[2] &&
                  !strpbrk(text, " \t\r\n");
    return is_url || equal(text, "none") ? string_copy(text)
                                         : REJECT("an https:// or http:// URL is needed, or none");
}

char *auto_or_file_item(const char *text) {
    return equal(text, "auto") ? string_copy(text) : file_item(text);
}

char *syslog_item(const char *text) {
    Host host;
    uint16_t port;
    if (equal(text, "none") || *text == '/' ||
        ((starts_with(text, "udp://") || starts_with(text, "tcp://")) &&
         host_parse_authority(text + 6, strlen(text + 6), &host, &port) != HOST_MALFORMED))
        return string_copy(text);
    return REJECT("\"%s\" is not none, the path of a socket, udp://HOST:PORT or tcp://HOST:PORT", text);
}

char *alert_file_item(const char *text) {
    char folder[PATH_MAX];
    if (equal(text, "auto") || equal(text, "none") || *text == '/')
        return string_copy(text);
    return *text && *text != '~' && getcwd(folder, sizeof folder) ? path_join(folder, text)
                                                                  : REJECT("\"%s\" is not a path", text);
}

bool item_is_relative_file(char *(*normalise)(const char *), const char *text) {
    bool is_auto = equal(text, "auto"), is_none = equal(text, "none");
    return *text && *text != '/' && *text != '~' &&
           (normalise == file_item || (normalise == auto_or_file_item && !is_auto) ||
            (normalise == none_or_file_item && !is_none) ||
            (normalise == alert_file_item && !is_auto && !is_none));
}
