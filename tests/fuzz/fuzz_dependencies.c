/* The first line names what the rest is: a dependency file, "record" or "database". Each is read or refused,
 * and a finding lies within its file. */
#include "base/file.h"
#include "base/io.h"
#include "scan/dependencies/database.h"
#include "scan/dependencies/dependencies.h"
#include "tests/fuzz/fuzz.h"

static void scan(const Advisories *advisories, const char *path, const Buffer *bytes) {
    AUTO_SOURCE Source source = {0};
    AUTO_JSON json_t *findings = json_array();
    const json_t *finding;
    size_t i;
    source_decode(&source, path, bytes);
    dependencies_scan(advisories, &source, findings);
    json_array_foreach (findings, i, finding)
        REQUIRE(json_integer_value(json_object_get(finding, "end_line")) <= source.line_count);
}

static void search(const Buffer *bytes, bool is_record) {
    AUTO_CLOSE int fd = make_memory_file("database");
    AUTO_BUILDER Builder builder = {.fd = fd};
    AUTO_BUFFER Buffer requirements = {0};
    if (is_record && builder_add_record(&builder, bytes) < 0)
        return;
    REQUIRE((is_record ? builder_finish(&builder) : write_all(fd, bytes->data, bytes->length)) == 0);
    Advisories *advisories = advisories_open(fd);
    REQUIRE(advisories || !is_record);
    buffer_printf(&requirements, "a==1.5\na\n");
    scan(advisories, "requirements.txt", &requirements);
    advisories_free(advisories);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    const uint8_t *newline = memchr(bytes, '\n', length);
    if (!newline)
        return 0;
    AUTO_FREE char *name = string_from(bytes, (size_t)(newline - bytes));
    AUTO_BUFFER Buffer rest = {0};
    buffer_append(&rest, newline + 1, (size_t)(bytes + length - newline - 1));
    if (equal(name, "record") || equal(name, "database"))
        search(&rest, equal(name, "record"));
    else
        scan(NULL, name, &rest);
    return 0;
}
