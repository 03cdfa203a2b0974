#include "base/file.h"
#include "image/erofs_reader.h"
#include "image/erofs_writer.h"
#include "tests/unit/unit.h"
#include "workspace/git_index.h"
#include "workspace/git_names.h"
#include "workspace/glob.h"

#include "workspace/scope.h"

TEST(globs_match_by_names) {
    assert_true(glob_matches("a/**/b", "a/b") && glob_matches("a/**/b", "a/x/y/b") &&
                glob_matches("a/**", "a/x"));
    assert_false(glob_matches("a/**", "a") || glob_matches("*.c", "d/x.c") || glob_matches("a/b", "a/b/c"));
    assert_true(glob_reaches_into("dist/*.whl", "dist") && glob_reaches_into("**/x", "any/where"));
    assert_false(glob_reaches_into("dist/*.whl", "src") || glob_reaches_into("dist", "dist"));
    AUTO_FREE char *normal = glob_normalise("./a//b/");
    assert_string_equal(normal, "a/b");
}

#define RULES(text) ((Reader){.next = (const uint8_t *)(text), .left = sizeof(text) - 1})

TEST(a_scope_survives_saving) {
    AUTO_SCOPE Scope made = {0};
    AUTO_SCOPE Scope scope = {0};
    AUTO_CLOSE int file = make_memory_file("scope");
    scope_add_rules(&made, "", "", true, RULES("*.o\r\n!keep.o\nn\0ul\nbuild/\n/top  "));
    scope_add_rules(&made, "", "part/", false, RULES("part/outer\n"));
    scope_add_rules(&made, "module", "", true, RULES("*.log\n"));
    assert_int_equal(scope_save(&made, file) | scope_load(&scope, file), 0);
    assert_true(scope_ignores(&scope, "a/b.o", false) && scope_ignores(&scope, "a/build", true));
    assert_true(scope_ignores(&scope, "top", false) && scope_ignores(&scope, "outer", false));
    assert_true(scope_ignores(&scope, "module/x.log", false));
    assert_false(scope_ignores(&scope, "keep.o", false) || scope_ignores(&scope, "build", false));
    assert_false(scope_ignores(&scope, "a/top", false) || scope_ignores(&scope, "module/b.o", false));
}

TEST(every_spelling_of_git_is_known) {
    static const char *const git[] = {".git",      ".GiT", ".git. ", "GIT~1", ".git::$INDEX_ALLOCATION",
                                      "a\\.git\\b"};
    for (size_t i = 0; i < COUNT_OF(git); i++)
        assert_true(is_git_name(git[i]));
    assert_false(is_git_name(".github") || is_git_name(".gitignore") || is_git_name("a.git"));
    assert_true(is_gitmodules_path("a/.GitModules") && is_gitmodules_path("gi7eba~1") &&
                is_gitmodules_path("g~100000"));
    assert_false(is_gitmodules_path("gi7eba") || is_gitmodules_path("backup~1"));
}

TEST(a_cut_or_garbled_index_is_read_within_bounds) {
    for (uint8_t version = 2; version <= 4; version += 2) {
        AUTO_BUFFER Buffer index = {0};
        buffer_append(&index, (uint8_t[]){'D', 'I', 'R', 'C', 0, 0, 0, version, 0, 0, 0, 1}, 12);
        buffer_pad(&index, version == 4 ? 63 : 62);
        buffer_append(&index, "file", 5);
        buffer_pad(&index, version == 4 ? 20 : 25);
        for (size_t at = 0; at <= index.length; at++) {
            AUTO_STRINGS Strings paths = {0};
            AUTO_FREE char *shared = NULL;
            AUTO_FREE uint8_t *cut = memcpy(allocate(at), index.data, at);
            int result = git_index_paths(&(Buffer){cut, at, at}, 20, &paths, &shared);
            assert_int_equal(result == 0, at >= index.length - 20);
            assert_true(result < 0 || (paths.count == 1 && equal(paths.items[0], "file")));
            index.data[at] ^= 0xff;
            assert_in_range(git_index_paths(&index, 20, &paths, &shared) + 1, 0, 1);
            index.data[at] ^= 0xff;
        }
    }
}

TEST(a_drive_reads_back) {
    enum { FILES = 2000 };
    AUTO_CLOSE int file = make_memory_file("drive");
    AUTO_EROFS_WRITER ErofsWriter *writer = erofs_writer_new(file, GIB, 0);
    AUTO_EROFS_LISTING ErofsListing listing = {0};
    ErofsReader reader;
    for (int i = FILES; i > 0; i--) {
        AUTO_FREE char *name = string_format("%s%0*d", i % 2 ? "-" : "x", 1 + i % 200, i);
        erofs_add(writer, erofs_root(writer), name, &(struct stat){.st_mode = S_IFREG | 0644});
        assert_int_equal(erofs_write(writer, name, strlen(name)), 0);
    }
    assert_int_equal(erofs_finish(writer), 0);
    assert_int_equal(erofs_open(&reader, file), 0);
    assert_int_equal(erofs_list(&reader, &reader.root, &listing), 0);
    assert_int_equal(listing.names.count, FILES);
    for (size_t i = 0; i < FILES; i++) {
        AUTO_BUFFER Buffer content = {0};
        ErofsInode inode;
        assert_int_equal(erofs_find(&reader, &listing, listing.names.items[i], &inode), 0);
        assert_int_equal(erofs_read(&reader, &inode, &content), 0);
        assert_string_equal(buffer_text(&content), listing.names.items[i]);
    }
}

TEST(a_drive_has_a_limit) {
    static const uint8_t bytes[2 * MIB];
    AUTO_CLOSE int file = make_memory_file("drive");
    AUTO_EROFS_WRITER ErofsWriter *writer = erofs_writer_new(file, MIB, 0);
    erofs_add(writer, erofs_root(writer), "large", &(struct stat){.st_mode = S_IFREG});
    assert_fails(erofs_write(writer, bytes, sizeof bytes), "larger than the limit of 1M");
}

RUN_TESTS(cmocka_unit_test(globs_match_by_names), cmocka_unit_test(a_scope_survives_saving),
          cmocka_unit_test(every_spelling_of_git_is_known),
          cmocka_unit_test(a_cut_or_garbled_index_is_read_within_bounds),
          cmocka_unit_test(a_drive_reads_back), cmocka_unit_test(a_drive_has_a_limit))
