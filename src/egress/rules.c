#include "egress/rules.h"

#include <stdio.h>

#include "base/error.h"
#include "base/text.h"
#include "egress/target.h"

static int add_route(Routes *routes, const char *text, const char *label) {
    AUTO_RULE Rule rule = {0};
    if (rule_parse(text, &rule) < 0)
        return -1;
    routes->items = grow_array(routes->items, routes->count, sizeof *routes->items);
    routes->items[routes->count++] = (Route){rule, string_copy(label ? label : text)};
    rule = (Rule){0};
    return 0;
}

static int add_written(Routes *routes, const json_t *list) {
    AUTO_STRINGS Strings texts = {0};
    json_get_texts(list, &texts);
    for (size_t i = 0; i < texts.count; i++)
        if (add_route(routes, texts.items[i], NULL) < 0)
            return -1;
    return 0;
}

/* One that cannot be a rule allows nothing. */
static void add_registry(Rules *rules, const json_t *registry, const Strings *presets) {
    static const char *const audits[] = {"advisories/bulk", "audits"};
    const char *preset = json_get_text(registry, "preset"), *url = json_get_text(registry, "url");
    AUTO_FREE char *reading = string_format("GET %s", url);
    AUTO_FREE char *label = string_format("preset %s", preset);
    AUTO_RULE Rule base = {0};
    if (rule_parse(reading, &base) < 0 || base.wildcard || !base.port)
        return;
    AUTO_FREE char *downloads = string_format("GET %s:%u", base.host.name, base.port);
    if (!strings_contain(presets, preset)) {
        add_route(&rules->unused, downloads, preset);
        return;
    }
    add_route(&rules->allow, downloads, label);
    for (size_t i = 0; i < COUNT_OF(audits) && equal(preset, "npm"); i++) {
        AUTO_FREE char *audit = string_format("POST %s:%u%s/-/npm/v1/security/%s", base.host.name, base.port,
                                              base.path ? base.path : "", audits[i]);
        add_route(&rules->allow, audit, label);
    }
    if (*json_get_text(registry, "address") && ends_with(base.host.name, ALIAS_SUFFIX))
        strings_add_owned(&rules->resolve,
                          string_format("%s=%s", base.host.name, json_get_text(registry, "address")));
}

static size_t closeness(const Route *route, const char *host, uint16_t port) {
    return rule_closeness(&route->rule, host, port);
}

static const Route *closest(const Routes *routes, const char *host, uint16_t port) {
    const Route *best = NULL;
    for (size_t i = 0; i < routes->count; i++)
        if (closeness(&routes->items[i], host, port) > (best ? closeness(best, host, port) : 0))
            best = &routes->items[i];
    return best;
}

/* The next of the allowing rules that count for this host, or with NULL the first. */
static const Route *next_route(const Rules *rules, const Route *previous, const char *host, uint16_t port) {
    if (!previous)
        return closest(&rules->allow, host, port);
    for (const Route *route = previous + 1; route < rules->allow.items + rules->allow.count; route++)
        if (closeness(route, host, port) == closeness(previous, host, port))
            return route;
    return NULL;
}

int rules_load(Rules *rules, const json_t *routes) {
    AUTO_STRINGS Strings presets = {0};
    const json_t *registries = json_object_get(routes, "registries");
    *rules = (Rules){.patience_ms = json_integer_value(json_object_get(routes, "patience"))};
    json_get_texts(json_object_get(routes, "presets"), &presets);
    json_get_texts(json_object_get(routes, "secret_hosts"), &rules->secret_hosts);
    if (add_written(&rules->allow, json_object_get(routes, "allow")) < 0 ||
        add_written(&rules->deny, json_object_get(routes, "deny")) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(registries); i++)
        add_registry(rules, json_array_get(registries, i), &presets);
    json_get_texts(json_object_get(routes, "resolve"), &rules->resolve);
    /* A secret allows its hosts, but never widens a rule that is there. */
    for (char **place = rules->secret_hosts.items; place && *place; place++) {
        Host host;
        uint16_t port;
        host_parse_authority(*place, strlen(*place), &host, &port);
        if (!closest(&rules->allow, host.name, port) && add_route(&rules->allow, *place, "secret") < 0)
            return -1;
    }
    return 0;
}

static void routes_free(Routes *routes) {
    for (size_t i = 0; i < routes->count; i++) {
        rule_free(&routes->items[i].rule);
        free(routes->items[i].label);
    }
    free(routes->items);
}

void rules_free(Rules *rules) {
    routes_free(&rules->allow);
    routes_free(&rules->deny);
    routes_free(&rules->unused);
    strings_free(&rules->resolve);
    strings_free(&rules->secret_hosts);
    *rules = (Rules){0};
}

const char *rules_address(const Rules *rules, const char *host) {
    for (size_t i = rules->resolve.count; i-- > 0;)
        if (starts_with(rules->resolve.items[i], host) && rules->resolve.items[i][strlen(host)] == '=')
            return rules->resolve.items[i] + strlen(host) + 1;
    return NULL;
}

static int deny(const Route *route, Refusal *refusal) {
    refuse(refusal, REASON_DENIED, "the rule that denies '%s' wins over any that allows", route->label);
    refusal->rule = route->label;
    return -1;
}

static ShortText port_suffix(uint16_t port) {
    ShortText suffix = {""};
    if (port != 80 && port != 443)
        snprintf(suffix.text, sizeof suffix.text, ":%u", port);
    return suffix;
}

static int check_name_itself(const char *host, uint16_t port, Refusal *refusal) {
    Host normal;
    struct in6_addr address;
    HostKind kind = host_normalise(host, strlen(host), &normal);
    if (kind == HOST_MALFORMED || !equal(host, normal.name) || !port)
        return refuse(refusal, REASON_MALFORMED, "that is not a host name and a port");
    if (host_is_metadata(host) ||
        (address_parse(host, &address) && address_classify(&address) == ADDRESS_METADATA))
        return refuse(refusal, REASON_METADATA, "a cloud's metadata service is never allowed");
    if (kind == HOST_NAME)
        return 0;
    refuse(refusal, REASON_RAW_ADDRESS, "only names are allowed, not raw addresses");
    return suggest(refusal, "--resolve NAME=%s --allow NAME%s", host, port_suffix(port).text);
}

static bool denies_some(const Rules *rules, const char *host, uint16_t port) {
    for (size_t i = 0; i < rules->deny.count; i++)
        if (rule_matches_host(&rules->deny.items[i].rule, host, port, true))
            return true;
    return false;
}

static const Route *unlimited_route(const Rules *rules, const char *host, uint16_t port) {
    const Route *found = NULL;
    for (const Route *route = NULL; (route = next_route(rules, route, host, port));)
        if (!rule_is_limited(&route->rule) && (!found || route->rule.tcp))
            found = route;
    return found;
}

bool rules_limit_requests(const Rules *rules, const char *host, uint16_t port) {
    return denies_some(rules, host, port) || !unlimited_route(rules, host, port);
}

int rules_check_host(const Rules *rules, const char *host, uint16_t port, Permission *permission,
                     Refusal *refusal) {
    if (check_name_itself(host, port, refusal) < 0)
        return -1;
    for (const Route *route = rules->deny.items; route && route < rules->deny.items + rules->deny.count;
         route++)
        if (!rule_is_limited(&route->rule) && rule_matches_host(&route->rule, host, port, true))
            return deny(route, refusal);
    const Route *route = closest(&rules->allow, host, port), *unused = closest(&rules->unused, host, port);
    if (!route) {
        refuse(refusal, REASON_NOT_ALLOWED, "no rule allows it");
        return unused ? suggest(refusal, "--allow %s", unused->label)
                      : suggest(refusal, "--allow %s%s", host, port_suffix(port).text);
    }
    AUTO_FREE char *place = string_format("%s:%u", host, port);
    const Route *unlimited = unlimited_route(rules, host, port);
    bool has_secret = strings_contain(&rules->secret_hosts, place);
    if (unlimited && unlimited->rule.tcp && denies_some(rules, host, port))
        return refuse(refusal, REASON_DENIED,
                      "a rule denies some of its methods or paths, which plain TCP would hide");
    *permission =
        (Permission){.handling = has_secret || !unlimited || denies_some(rules, host, port) ? HANDLING_INSPECT
                                 : unlimited->rule.tcp                                      ? HANDLING_TCP
                                                                                            : HANDLING_PASS,
                     .rule = (unlimited ? unlimited : route)->label,
                     .named = !route->rule.wildcard || has_secret || rules_address(rules, host)};
    return 0;
}

int rules_check_request(const Rules *rules, const char *host, uint16_t port, const char *method,
                        const char *target, const char **rule, Refusal *refusal) {
    if (!rules_limit_requests(rules, host, port))
        return 0;
    AUTO_FREE char *path = target_decode_path(target);
    if (!path)
        return refuse(refusal, REASON_REQUEST,
                      "its rules look at paths, and servers differ on what this one means");
    AUTO_FREE char *parted = path_with_slashes(path);
    AUTO_FREE char *loose = path_loosest(path);
    AUTO_FREE char *loose_parted = path_loosest(parted);
    for (const Route *route = rules->deny.items; route && route < rules->deny.items + rules->deny.count;
         route++)
        if (rule_matches_host(&route->rule, host, port, true) &&
            (rule_matches_request(&route->rule, method, loose, true) ||
             rule_matches_request(&route->rule, method, loose_parted, true)))
            return deny(route, refusal);
    for (const Route *route = NULL; (route = next_route(rules, route, host, port));)
        if (rule_matches_request(&route->rule, method, path, false))
            return *rule = route->label, 0;
    const char *shown = path_is_quotable(path) ? path : "";
    refuse(refusal, REASON_REQUEST, "%s %s is outside the rule '%s'", method, *shown ? shown : "on that path",
           closest(&rules->allow, host, port)->label);
    return suggest(refusal, "--allow '%s %s%s%s'", method, host, port_suffix(port).text, shown);
}
