#include "scan/dependencies/dependencies.h"
#include "scan/dependencies/packages.h"
#include "tests/unit/unit.h"

/* What is read, as "LINE NAME VERSION;" for each, or else the failure. A ' in the text stands for a ". */
static void assert_reads(const char *path, const char *text, const char *expected) {
    AUTO_ARENA Arena arena = {0};
    AUTO_SOURCE Source source = {0};
    AUTO_BUFFER Buffer bytes = {0};
    AUTO_BUFFER Buffer found = {0};
    for (; *text; text++)
        put_u8(&bytes, *text == '\'' ? '"' : (uint8_t)*text);
    source_decode(&source, path, &bytes);
    Packages packages = {&arena, &source, file_kind(path).ecosystem};
    int result = packages_read(&packages, file_kind(path).format);
    FOR_EACH (const Package, package, &packages.list)
        buffer_printf(&found, "%u%s;", source_position(&source, package->span.start).line,
                      strchr(package->identity, ' '));
    assert_string_equal(result < 0 ? failure() : buffer_text(&found), expected);
}

TEST(files_are_known_by_name) {
    EACH (path, "a/npm-shrinkwrap.json", "requirements-dev.txt", "a/requirements/base.txt",
          "dev-requirements.txt", "constraints.txt")
        assert_true(is_dependency_file(*path));
    EACH (path, "", "/", "notes.txt", "requirements/a/b.txt", "requirements-docs/a.txt", "go.sum")
        assert_false(is_dependency_file(*path));
}

TEST(npm_files_are_read) {
    assert_reads("package.json",
                 "{'//': 'a \\': b', '//': 1, 'dependencies': {'a': '1.0.0', 'b': '^1.0.0',\n"
                 "'c': 'npm:@s/d@2.0.0', 'e': 'file:../e', 'f': 'user/f', 'g': 'workspace:*'},\n"
                 "'devDependencies': {'h': '=3.0.0'}, 'overrides': {'i@1': {'.': '4.0.0', 'j': '5.0.0'}},\n"
                 "'resolutions': {'**/@s/k': '6.0.0'}, 'pnpm': {'overrides': {'l>m@>1': '7.0.0'}}}",
                 "1 a 1.0.0;1 b *;2 @s/d 2.0.0;3 h 3.0.0;3 i 4.0.0;3 j 5.0.0;4 @s/k 6.0.0;4 m 7.0.0;");
    assert_reads("package-lock.json",
                 "{'dependencies': {'a': {'version': '1.0.0', 'dependencies': {\n"
                 "'b': {'version': 'npm:c@2.0.0'}, 'd': {'version': 'file:d'}}}}}",
                 "1 a 1.0.0;2 c 2.0.0;");
    assert_reads(
        "package-lock.json",
        "{'packages': {'': {'name': 'top', 'version': '1.0.0'}, 'apps/w': {'version': '1.0.0'},\n"
        "'node_modules/a/node_modules/@s/b': {'version': '1.0.0'}, 'node_modules/w': {'link': true},\n"
        "'node_modules/c': {'name': 'd', 'version': '2.0.0'}, 'node_modules/@s/b': {'version': '1.0.0'},\n"
        "'node_modules/e': {'version': '1.0.0', 'resolved': 'git+ssh://git.test/e'}}}",
        "2 @s/b 1.0.0;3 d 2.0.0;");
}

TEST(yarn_and_pnpm_files_are_read) {
    assert_reads("yarn.lock",
                 "# yarn lockfile v1\n'@s/a@^1', '@s/a@^1.1':\n  version '1.2.0'\n  dependencies:\n    "
                 "version '9.0.0'\n"
                 "'b@npm:c@^2':\n  version '2.0.0'\n'd@link:d':\n  version '0.0.0'\n",
                 "2 @s/a 1.2.0;6 c 2.0.0;");
    assert_reads(
        "yarn.lock",
        "__metadata:\n  version: 8\n'b@npm:@s/c@^2':\n  version: 2.0.0\n  resolution: '@s/c@npm:2.0.0'\n"
        "'w@workspace:.':\n  version: 1.0.0\n  resolution: 'w@workspace:.'\n",
        "3 @s/c 2.0.0;");
    assert_reads(
        "pnpm-lock.yaml",
        "lockfileVersion: 5.4\npackages:\n  /@s/a_b/1.0.0_c@2.0.0: {}\n  /d@2.0.0(e@1.0.0): {}\n"
        "  mirror.test/f/3.0.0: {name: f, version: 3.0.0}\n  g@file:g: {resolution: {type: directory}}\n"
        "---\nlockfileVersion: '9.0'\npackages:\n  '@s/h@4.0.0': {}\n",
        "3 @s/a_b 1.0.0;4 d 2.0.0;5 f 3.0.0;10 @s/h 4.0.0;");
}

TEST(python_files_are_read) {
    assert_reads("requirements.txt",
                 "# a==1 \\\nA_b[x, y] == 1.0 ; python_version == '3.9' # c==2\nd==2 \\\n  "
                 "--hash=sha256:00\n-r more.txt\n"
                 "e===3\nf>=1,==4\ng==5.*\nh (==6)\ni @ https://site.test/i.zip\n./j\nk\nl\\\n==7\\",
                 "2 a-b 1.0;3 d 2;6 e 3;7 f 4;8 g *;9 h 6;12 k *;13 l 7;");
    assert_reads(
        "pyproject.toml",
        "[project]\ndependencies = [\n'a==1', # note\n'\\u0062==2']\noptional-dependencies.x = ['''c==3''']\n"
        "[dependency-groups]\ny = [{include-group = 'z'}, 'd==4']\n"
        "[tool.poetry.dependencies]\npython = '3.12'\ne = '5'\nf = '^6'\ng = [{version = '==7'}]\n"
        "[tool.poetry.group.dev.dependencies.'h']\nversion = '8'\n",
        "3 a 1;4 b 2;5 c 3;7 d 4;10 e 5;11 f *;12 g 7;13 h 8;");
    assert_reads(
        "uv.lock",
        "[[package]]\nname = 'a'\nsource = {editable = '.'}\n[[package]]\nname = 'b'\nversion = '1'\n"
        "[[package]]\nname = 'c'\nversion = '2'\n[package.source]\ntype = 'git'\n",
        "5 b 1;");
    assert_reads("Pipfile", "[requires]\npython_version = '3.12'\n[packages]\na = '==1'\nb = '*'\n",
                 "4 a 1;5 b *;");
    assert_reads("Pipfile.lock", "{'_meta': {'x': '1'}, 'develop': {\n'a': {'version': '==1'}}}", "2 a 1;");
}

TEST(cargo_and_go_files_are_read) {
    assert_reads("Cargo.toml",
                 "[dependencies]\na = '1.0.0'\nb = {package = 'c_d', version = '= 2.0.0'}\ne = {path = 'e', "
                 "version = '=1.0.0'}\n"
                 "[target.'cfg(unix)'.dev-dependencies]\nf.version = '=3.0.0'\n[workspace.dependencies]\ng = "
                 "'=4.0.0'\n",
                 "2 a *;3 c-d 2.0.0;8 g 4.0.0;6 f 3.0.0;");
    assert_reads("Cargo.lock",
                 "[[package]]\nname = 'own'\nversion = '1.0.0'\n"
                 "[[package]]\nname = 'a'\nversion = '1.0.0'\nsource = 'sparse+https://crates.test/'\n",
                 "5 a 1.0.0;");
    assert_reads(
        "go.mod",
        "module m.test\nrequire 'a.test' v1.0.0// note\nrequire(\n\tb.test v1.0.0\n\tc.test v1.0.0\n\td.test "
        "v1.0.0\n)\n"
        "replace (\n\tb.test => e.test v2.0.0\n\tc.test v1.0.0 => ../c\n\td.test v0.1.0 => d.test v3.0.0\n)\n"
        "exclude f.test v1.0.0\nretract [v1.0.0, v1.1.0]\nrequire ()\n",
        "2 a.test v1.0.0;9 e.test v2.0.0;6 d.test v1.0.0;");
}

TEST(a_name_longer_than_any_records_is_left_out) {
    AUTO_FREE char *text = string_format("%0*d==1\nb==2", NAME_MAX_LENGTH + 1, 0);
    assert_reads("requirements.txt", text, "2 b 2;");
}

TEST(failures_give_the_line_and_not_the_text) {
    char deep[200] = {0};
    assert_reads("package-lock.json", "{\n'a': secret}", "line 2 is not valid JSON");
    assert_reads("package-lock.json", "{'a': 'secret", "its JSON ends early");
    assert_reads("package-lock.json", "[]", "it is not a JSON object");
    assert_reads("yarn.lock", "<<<<<<< secret\n", "line 1 is not an entry of a Yarn lock file");
    assert_reads("yarn.lock", "a@1:\nb@1:\n  version '1.0.0'", "line 1 starts an entry that has no version");
    assert_reads("yarn.lock", "__metadata: {}\na: {}", "line 2 starts an entry that has no resolution");
    assert_reads("pnpm-lock.yaml", "secret", "it has no lockfileVersion");
    assert_reads("pnpm-lock.yaml", "a: 'secret", "line 1 is not valid YAML: found unexpected end of stream");
    assert_reads("pnpm-lock.yaml", "a: *b",
                 "line 1 has a YAML alias or a compound key, which no package manager writes");
    assert_reads("pnpm-lock.yaml", memset(deep, '[', sizeof deep - 1),
                 "it is nested deeper than the limit of 64 levels");
    assert_reads("Cargo.lock", "a = 1\nb = secret\n", "line 2 is not valid TOML");
    assert_reads("poetry.lock", "[[package]]\nname = 'a'\n",
                 "line 1 starts a package that lacks a name or a version");
    assert_reads("requirements.txt", "a=1", "line 1 is not a requirement, such as name==1.0");
    assert_reads("requirements.txt", "a 1.0", "line 1 is not a requirement, such as name==1.0");
    assert_reads("go.mod", "require a.test", "line 1 is not a module and a version");
    assert_reads("go.mod", "replace a.test =>", "line 1 is not a replacement, such as old => new v1.0.0");
    assert_reads("go.mod", "require (\n", "line 1 opens a block that is never closed");
    assert_reads("go.mod", "=======\n", "line 1 is not a directive");
}

RUN_TESTS(cmocka_unit_test(files_are_known_by_name), cmocka_unit_test(npm_files_are_read),
          cmocka_unit_test(yarn_and_pnpm_files_are_read), cmocka_unit_test(python_files_are_read),
          cmocka_unit_test(cargo_and_go_files_are_read),
          cmocka_unit_test(a_name_longer_than_any_records_is_left_out),
          cmocka_unit_test(failures_give_the_line_and_not_the_text))
