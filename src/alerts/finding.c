#include "alerts/finding.h"

#include <pwd.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"

#define CHAIN_SHOWN 8
#define TEXT_ROOM 200
#define TASK_ROOM 1000

/* The schema's numbers. */
enum { CATEGORY_FINDINGS = 2, CLASS_DETECTION_FINDING = 2004, ACTIVITY_CREATE = 1, STATUS_NEW = 1 };
enum {
    SEVERITY_INFORMATIONAL = 1,
    SEVERITY_HIGH = 4,
    ANALYTIC_RULE = 1,
    FILE_REGULAR = 1,
    ALGORITHM_SHA256 = 3
};

void report_add_origin(json_t *report) {
    struct utsname host;
    const struct passwd *user = getpwuid(geteuid());
    AUTO_FREE char *number = string_format("%u", geteuid());
    uname(&host);
    json_object_set_new(report, "host", json_text(host.nodename));
    json_object_set_new(report, "user", json_text(user ? user->pw_name : number));
}

char *trap_describe(const json_t *trap) {
    const char *name = json_get_text(trap, "name"), *call = json_get_text(trap, "call"),
               *target = json_get_text(trap, "target");
    if (equal(json_get_text(trap, "rule"), "manual"))
        return string_format("it was quarantined by hand%s%s", *target ? ": " : "", target);
    return string_format("%s (pid %lld) tried to %s %s", *name ? name : "a process",
                         json_integer_value(json_object_get(trap, "pid")), *target ? call : "call",
                         *target ? target : call);
}

/* Short and plain, whatever the guest chose: an alert must fit in a syslog message. The report has the whole.
 */
static json_t *excerpt(const json_t *value, size_t room) {
    if (!json_is_string(value))
        return value ? json_deep_copy(value) : json_null();
    AUTO_FREE char *text = text_printable(json_string_value(value));
    size_t length = 0;
    for (size_t used = 0; text[length] && (used < room || (text[length] & 0xc0) == 0x80); length++)
        used += text[length] & 0x80 ? 3 : strchr("\"\\", text[length]) ? 2 : 1;
    AUTO_FREE char *short_text = string_format("%.*s%s", (int)length, text, text[length] ? "..." : "");
    return json_text(short_text);
}

static json_t *excerpts(json_t *object, size_t room) {
    json_t *all = json_object(), *value;
    const char *key;
    json_object_foreach (object, key, value)
        json_object_set_new(all, key, excerpt(value, room));
    return all;
}

/* The offender, with its ancestors nested inside. */
static json_t *process_of(const json_t *report) {
    const json_t *chain = json_object_get(report, "chain");
    json_t *process = NULL;
    for (size_t i = json_array_size(chain) - smaller(json_array_size(chain), CHAIN_SHOWN);
         i < json_array_size(chain); i++) {
        AUTO_JSON json_t *entry = excerpts(json_array_get(chain, i), TEXT_ROOM);
        process = json_pack("{sO sO sO so*}", "pid", json_object_get(entry, "pid"), "name",
                            json_object_get(entry, "name"), "cmd_line", json_object_get(entry, "command"),
                            "parent_process", process);
    }
    json_t *pid = json_object_get(json_object_get(report, "trap"), "pid");
    return process || !json_integer_value(pid) ? process : json_pack("{sO}", "pid", pid);
}

static json_t *evidences_of(const json_t *report) {
    json_t *list = json_array(), *process = process_of(report), *digest;
    const char *name;
    if (process)
        json_array_append_new(list, json_pack("{so}", "process", process));
    json_object_foreach (json_object_get(report, "sha256"), name, digest) {
        AUTO_FREE char *path = string_format("%s/%s", json_get_text(report, "evidence"), name);
        json_array_append_new(list, json_pack("{s{ss ss si s[{si ss sO}]}}", "file", "name", name, "path",
                                              path, "type_id", FILE_REGULAR, "hashes", "algorithm_id",
                                              ALGORITHM_SHA256, "algorithm", "SHA-256", "value", digest));
    }
    return list;
}

json_t *finding_new(const json_t *report) {
    static const char *const own_keys[] = {"sandbox",  "repository",      "task",    "reason",
                                           "evidence", "evidence_sha256", "problems"};
    AUTO_JSON json_t *trap = excerpts(json_object_get(report, "trap"), TEXT_ROOM);
    const char *id = json_get_text(report, "sandbox"), *rule = json_get_text(trap, "rule");
    bool test = json_object_get(report, "test");
    AUTO_FREE char *what =
        test ? string_copy("Somebody ran `cordon alerts test`. Nothing is wrong.") : trap_describe(trap);
    AUTO_FREE char *title = test ? string_copy("Cordon test alert")
                                 : string_format("Cordon quarantined the sandbox %s (%s)", id, rule);
    json_t *own = json_object();
    for (size_t i = 0; i < COUNT_OF(own_keys); i++)
        json_object_set_new(own, own_keys[i], excerpt(json_object_get(report, own_keys[i]), TASK_ROOM));
    json_object_set(own, "trap", trap);
    json_t *finding =
        json_pack("{si ss si ss si ss si si ss si ss sI ss}", "category_uid", CATEGORY_FINDINGS,
                  "category_name", "Findings", "class_uid", CLASS_DETECTION_FINDING, "class_name",
                  "Detection Finding", "activity_id", ACTIVITY_CREATE, "activity_name", "Create", "type_uid",
                  CLASS_DETECTION_FINDING * 100 + ACTIVITY_CREATE, "severity_id",
                  test ? SEVERITY_INFORMATIONAL : SEVERITY_HIGH, "severity", test ? "Informational" : "High",
                  "status_id", STATUS_NEW, "status", "New", "time",
                  json_integer_value(json_object_get(report, "time_ms")), "message", what);
    json_object_update_new(
        finding,
        json_pack("{s{ss ss s[s] s{ss ss ss}} s{ss ss ss s{ss si}} s{ss si} s{s{ss}} s[{ss ss}] so so}",
                  "metadata", "version", "1.2.0", "uid", id, "profiles", "host", "product", "name", "Cordon",
                  "vendor_name", "Cordon", "version", CORDON_VERSION, "finding_info", "uid", id, "title",
                  title, "desc", what, "analytic", "name", rule, "type_id", ANALYTIC_RULE, "device",
                  "hostname", json_get_text(report, "host"), "type_id", 0, "actor", "user", "name",
                  json_get_text(report, "user"), "resources", "type", "sandbox", "uid", id, "evidences",
                  evidences_of(report), "unmapped", own));
    if (*json_get_text(report, "repository"))
        json_array_append_new(
            json_object_get(finding, "resources"),
            json_pack("{ss ss}", "type", "repository", "name", json_get_text(report, "repository")));
    return finding;
}
