/* The first byte chooses a language, and the rest is code. Its scan ends, and findings lie within it. */
#include "scan/file_scan.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    static const char *const names[] = {"a.py", "a.js", "a.tsx", "A.java", "a.go"};
    static const ScanRules *rules;
    REQUIRE((rules = rules ? rules : scan_rules_new()));
    if (!length)
        return 0;
    Ground ground = {.folder = -1, .file_limit = MIB, .lock = PTHREAD_MUTEX_INITIALIZER};
    Tree tree = {&ground};
    Shelf shelf = {PTHREAD_MUTEX_INITIALIZER};
    Program program = {&tree, &shelf};
    FileScan scan = {&program, names[*bytes % COUNT_OF(names)], {json_object(), json_object()}};
    tree_override(&tree, scan.path, FILE_REGULAR, (Reader){.next = bytes + 1, .left = length - 1});
    REQUIRE(scan_files(&(Checks){rules, NULL, 1}, &(FileScan *){&scan}, 1) == 0);
    const CodeFile *file = program_file(&program, scan.path);
    for (size_t i = 0; i < json_array_size(scan.findings); i++)
        REQUIRE(json_get_number(json_array_get(scan.findings, i), "end_line") <= file->source.line_count);
    json_decref(scan.findings);
    json_decref(scan.contracts.exact);
    json_decref(scan.contracts.outline);
    free(scan.reason);
    shelf_free(&shelf);
    tree_reset(&tree);
    arena_free(&ground.arena);
    return 0;
}
