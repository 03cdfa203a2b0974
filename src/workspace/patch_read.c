#include "workspace/patch_read.h"

#include <ctype.h>
#include <git2.h>
#include <git2/sys/mempack.h>
#include <limits.h>

#include "base/error.h"
#include "base/file.h"

#define BINARY_MARK "GIT binary patch"

void file_patch_free(FilePatch *part) {
    free(part->old_path);
    free(part->new_path);
    *part = (FilePatch){0};
}

static bool is_at(const Reader *text, const char *prefix) {
    return text->left >= strlen(prefix) && memcmp(text->next, prefix, strlen(prefix)) == 0;
}

/* With its LF. */
static Reader take_line(Reader *text) {
    const uint8_t *end = text->left ? memchr(text->next, '\n', text->left) : NULL;
    size_t length = end ? (size_t)(end - text->next) + 1 : text->left;
    return (Reader){.next = get_bytes(text, length), .left = length};
}

static char *take_header(Reader *text) {
    Reader line = take_line(text);
    line.left -= line.left && line.next[line.left - 1] == '\n';
    return string_from(line.left ? line.next : (const uint8_t *)"", line.left);
}

static char *unquote(const char *text) {
    static const char letters[] = "abtnvfr";
    Buffer name = {0};
    if (*text != '"')
        return string_from(text, strcspn(text, "\t"));
    buffer_pad(&name, 0);
    for (text++; *text && *text != '"'; text++) {
        bool escaped = *text == '\\' && text[1];
        text += escaped;
        if (escaped && strspn(text, "01234567") >= 3) {
            put_u8(&name, (uint8_t)((text[0] & 3) << 6 | (text[1] & 7) << 3 | (text[2] & 7)));
            text += 2;
        } else {
            put_u8(&name,
                   (uint8_t)(escaped && strchr(letters, *text) ? '\a' + (strchr(letters, *text) - letters)
                                                               : *text));
        }
    }
    return name.data ? (char *)name.data : string_copy("");
}

/* As `git apply`, it drops the first folder: "a/" or "b/". */
static void set_path(char **path, const char *text, bool has_side) {
    AUTO_FREE char *name = unquote(text);
    const char *slash = has_side ? strchr(name, '/') : NULL;
    string_set(path, equal(name, "/dev/null") ? NULL : slash ? slash + 1 : name);
}

/* Where nothing else names the file, both names are the same, so the second half is one of them. */
static void read_opening(FilePatch *part, const char *names) {
    set_path(&part->old_path, names + smaller(strlen(names) / 2 + 1, strlen(names)), true);
    string_set(&part->new_path, part->old_path);
}

static const char *after(const char *line, const char *prefix) {
    return starts_with(line, prefix) ? line + strlen(prefix) : NULL;
}

static int read_mode(FilePatch *part, const char *text) {
    part->new_mode = (uint32_t)strtoul(text, NULL, 8);
    return equal(text, "100644") || equal(text, "100755") || equal(text, "120000") || equal(text, "160000")
               ? 1
               : fail("a file's mode is not one of git's");
}

static int confirm_path(const char *known, const char *text) {
    AUTO_FREE char *path = NULL;
    set_path(&path, text, true);
    return path && known ? equal(path, known) : path == known;
}

/* Returns 1 if it is a header, else 0. */
static int read_header(FilePatch *part, const char *line) {
    const char *rest;
    if ((rest = after(line, "--- ")) || (rest = after(line, "+++ ")))
        return confirm_path(*line == '-' ? part->old_path : part->new_path, rest)
                   ? 1
                   : fail("a part's headers name different files");
    if ((rest = after(line, "rename from ")) || (rest = after(line, "rename old ")) ||
        (rest = after(line, "copy from "))) {
        set_path(&part->old_path, rest, false);
        part->copies = *line == 'c';
    } else if ((rest = after(line, "rename to ")) || (rest = after(line, "rename new ")) ||
               (rest = after(line, "copy to "))) {
        set_path(&part->new_path, rest, false);
    } else if ((rest = after(line, "new file mode ")) || (rest = after(line, "new mode "))) {
        if (starts_with(line, "new file"))
            string_set(&part->old_path, NULL);
        return read_mode(part, rest);
    } else if (starts_with(line, "deleted file mode ")) {
        string_set(&part->new_path, NULL);
    } else if (starts_with(line, "index ")) {
        part->new_mode = !part->new_mode && part->old_path && ends_with(line, " 160000") ? S_IFDIR | S_IFLNK
                                                                                         : part->new_mode;
    } else {
        return starts_with(line, "old mode ") || starts_with(line, "similarity index ") ||
               starts_with(line, "dissimilarity index ");
    }
    return 1;
}

static int read_git_headers(Reader *patch, FilePatch *part) {
    AUTO_FREE char *opening = take_header(patch);
    read_opening(part, opening + strlen("diff --git "));
    for (;;) {
        Reader rest = *patch;
        AUTO_FREE char *line = take_header(&rest);
        int result = read_header(part, line);
        part->lacks_content = starts_with(line, "Binary files ");
        *patch = result > 0 || part->lacks_content ? rest : *patch;
        if (result > 0 && starts_with(line, "+++ "))
            return is_at(patch, "@@ -") ? 0 : fail("a part's headers are followed by no hunk");
        if (result <= 0)
            return result;
    }
}

/* Such a patch renames nothing. Of "a" and "a.orig", in either order, it changes the first. */
static int read_plain_headers(Reader *patch, FilePatch *part) {
    for (int side = 0; side < 2; side++) {
        AUTO_FREE char *line = take_header(patch);
        if (!strchr(line, '\t') && strchr(line + strlen("--- "), ' '))
            return fail("a name with a space must be followed by a tab");
        set_path(side ? &part->new_path : &part->old_path, line + strlen("--- "), true);
    }
    if (part->old_path && part->new_path && starts_with(part->new_path, part->old_path))
        string_set(&part->new_path, part->old_path);
    else if (part->old_path && part->new_path)
        string_set(&part->old_path, part->new_path);
    return 0;
}

typedef struct Range {
    long start, count;
} Range;

static const char *read_range(const char *text, const char *lead, Range *range) {
    char *end = NULL;
    if (!text || !(text = after(text, lead)) || !isdigit((uint8_t)*text))
        return NULL;
    range->start = strtol(text, &end, 10);
    range->count = *end == ',' ? strtol(end + 1, &end, 10) : 1;
    return range->start <= INT_MAX && range->count >= 0 && range->count <= INT_MAX ? end : NULL;
}

/* What applying a part needs to know of its hunks. */
typedef struct Hunks {
    Buffer *reversed; /* gets those that undo them; may be NULL */
    long growth;
    long ends[2]; /* for each side: its last line, if a hunk has no context after it; else -1 */
} Hunks;

static int take_lines(Reader *text, Range old, Range new, Buffer *reversed) {
    /* libgit2 takes "no newline" only where a hunk's removed lines come before its added ones. */
    AUTO_BUFFER Buffer added = {0};
    Buffer *into = reversed;
    bool ends_in_context = false;
    while (old.count > 0 || new.count > 0 || is_at(text, "\\")) {
        Reader line = take_line(text);
        uint8_t sign = line.left ? *line.next : 0;
        old.count -= sign != '+' && sign != '\\';
        new.count -= sign != '-' && sign != '\\';
        if (!sign || !strchr(" +-\\\n", sign) || old.count < 0 || new.count < 0)
            return fail("a hunk does not have the lines that its header counts");
        /* libgit2 1.5 would read past the end of its copy of the line. */
        if (memchr(line.next, 0, line.left))
            return fail("a hunk holds a NUL; mark the file as binary in .gitattributes, and use --binary");
        ends_in_context = sign == '\\' ? ends_in_context : sign == ' ' || sign == '\n';
        if (!reversed)
            continue;
        if (ends_in_context)
            buffer_move(&added, added.length, reversed);
        into = sign == '-' ? &added : sign == '\\' ? into : reversed;
        put_u8(into, sign == '+' ? '-' : sign == '-' ? '+' : sign);
        buffer_append(into, line.next + 1, line.left - 1);
    }
    buffer_move(&added, added.length, reversed);
    return ends_in_context;
}

static int take_hunk(Reader *text, Hunks *hunks) {
    AUTO_FREE char *header = take_header(text);
    Range old = {0}, new = {0};
    if (!read_range(read_range(header, "@@ -", &old), " +", &new))
        return fail("a hunk's header is malformed");
    /* An empty range gives the line before it. */
    long before[] = {old.start - (old.count > 0), new.start - (new.count > 0)};
    if (before[1] != before[0] + hunks->growth || hunks->ends[0] >= 0)
        return fail("a hunk's header does not follow from those before it, or one of them has no context");
    if (hunks->reversed)
        buffer_printf(hunks->reversed, "@@ -%ld,%ld +%ld,%ld @@\n", new.start, new.count, old.start,
                      old.count);
    int has_context = take_lines(text, old, new, hunks->reversed);
    hunks->growth += new.count - old.count;
    hunks->ends[0] = has_context ? -1 : before[0] + old.count;
    hunks->ends[1] = has_context ? -1 : before[1] + new.count;
    return has_context;
}

/* A "literal" or a "delta", up to and with its empty line. */
static Reader take_binary_block(Reader *text) {
    Reader block = *text;
    if (is_at(text, "literal ") || is_at(text, "delta "))
        while (take_line(text).left > 1) {
        }
    block.left -= text->left;
    return block;
}

static int take_body(Reader *text, Hunks *hunks) {
    Buffer *reversed = hunks->reversed;
    hunks->ends[0] = hunks->ends[1] = -1;
    if (is_at(text, BINARY_MARK)) {
        take_line(text);
        Reader forward = take_binary_block(text), backward = take_binary_block(text);
        if (reversed) {
            buffer_printf(reversed, BINARY_MARK "\n");
            buffer_append(reversed, backward.next, backward.left);
            buffer_append(reversed, forward.next, forward.left);
        }
        return 0;
    }
    while (is_at(text, "@@ "))
        if (take_hunk(text, hunks) < 0)
            return -1;
    return 0;
}

static bool is_at_plain_header(Reader text) {
    return is_at(&text, "--- ") && take_line(&text).left && is_at(&text, "+++ ") && take_line(&text).left &&
           is_at(&text, "@@ -");
}

static int check_path(const char *path) {
    AUTO_FREE char *copy = path ? string_copy(path) : NULL;
    for (char *rest = copy; rest;)
        if (!is_entry_name(strsep(&rest, "/")) || strlen(path) >= PATH_MAX)
            return fail("\"%.300s\" is not a path within the tree", path);
    return 0;
}

int patch_next(Reader *patch, FilePatch *part) {
    file_patch_free(part);
    while (patch->left && !is_at(patch, "diff --git ") && !is_at_plain_header(*patch)) {
        if (is_at(patch, "@@ -") || is_at(patch, "@@@ -") || is_at(patch, "Binary files "))
            return fail("it has changes that belong to no file, or that are not in the unified format");
        take_line(patch);
    }
    if (!patch->left)
        return 0;
    const uint8_t *start = patch->next;
    if ((is_at(patch, "diff --git ") ? read_git_headers : read_plain_headers)(patch, part) < 0)
        return -1;
    if (memchr(start, '\r', (size_t)(patch->next - start)) || memchr(start, 0, (size_t)(patch->next - start)))
        return fail("a header holds a carriage return or a NUL; its line ends may have been converted");
    if (!part->old_path && !part->new_path)
        return fail("a part of it names no file");
    part->body = *patch;
    if (check_path(part->old_path) < 0 || check_path(part->new_path) < 0)
        return -1;
    if (take_body(patch, &(Hunks){0}) < 0)
        return fail_context("%.300s", part->new_path ? part->new_path : part->old_path);
    part->body.left -= patch->left;
    return 1;
}

/* A repository in memory whose one file is named "f". */
typedef struct Bench {
    git_odb *objects;
    git_repository *repository;
    git_treebuilder *builder;
    git_tree *tree;
    git_diff *diff;
    git_index *result;
    git_blob *blob;
} Bench;

static void bench_free(Bench *bench) {
    git_blob_free(bench->blob);
    git_index_free(bench->result);
    git_diff_free(bench->diff);
    git_tree_free(bench->tree);
    git_treebuilder_free(bench->builder);
    git_repository_free(bench->repository);
    git_odb_free(bench->objects);
}

static bool apply_on(Bench *bench, const Buffer *patch, const Buffer *given) {
    git_odb_backend *memory;
    git_oid id;
    const git_index_entry *entry;
    return !git_odb_new(&bench->objects) && !git_mempack_new(&memory) &&
           !git_odb_add_backend(bench->objects, memory, 1) &&
           !git_repository_wrap_odb(&bench->repository, bench->objects) &&
           !git_blob_create_from_buffer(&id, bench->repository, buffer_text(given), given->length) &&
           !git_treebuilder_new(&bench->builder, bench->repository, NULL) &&
           !git_treebuilder_insert(NULL, bench->builder, "f", &id, GIT_FILEMODE_BLOB) &&
           !git_treebuilder_write(&id, bench->builder) &&
           !git_tree_lookup(&bench->tree, bench->repository, &id) &&
           !git_diff_from_buffer(&bench->diff, buffer_text(patch), patch->length) &&
           !git_apply_to_tree(&bench->result, bench->repository, bench->tree, bench->diff, NULL) &&
           (entry = git_index_get_bypath(bench->result, "f", 0)) &&
           !git_blob_lookup(&bench->blob, bench->repository, &entry->id);
}

static long count_lines(Reader text) {
    long count = 0;
    while (take_line(&text).left)
        count++;
    return count;
}

int patch_apply(const FilePatch *part, const Buffer *given, bool reverse, Buffer *result) {
    CLEANUP(bench_free) Bench bench = {0};
    AUTO_BUFFER Buffer patch = {0};
    Reader body = part->body;
    if (!body.left)
        return buffer_append(result, buffer_text(given), given->length), 0;
    buffer_printf(&patch, "diff --git a/f b/f\nindex 1111111..2222222 100644\n%s",
                  is_at(&body, BINARY_MARK) ? "" : "--- a/f\n+++ b/f\n");
    Hunks hunks = {reverse ? &patch : NULL};
    if (!reverse)
        buffer_append(&patch, body.next, body.left);
    take_body(&body, &hunks);
    if (hunks.ends[reverse] >= 0 && hunks.ends[reverse] != count_lines(reader_of(given)))
        return fail("a hunk with no context after it is not at the file's end");
    if (!apply_on(&bench, &patch, given))
        return fail("%s", git_error_last() ? git_error_last()->message : "libgit2 cannot apply it");
    buffer_append(result, git_blob_rawcontent(bench.blob), git_blob_rawsize(bench.blob));
    return 0;
}
