#include "workspace/base.h"

#include <sodium.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "image/erofs_format.h"
#include "image/erofs_reader.h"

#define MAPPED_FROM MIB
#define REFS_LIMIT GIB
#define MAX_HOPS 5

static int hash_file(const ErofsReader *drive, const ErofsInode *inode, bool sha256, BlobId *id) {
    AUTO_BUFFER Buffer content = {0};
    if (inode->size < MAPPED_FROM) {
        int result = erofs_read(drive, inode, &content);
        *id = blob_id(&content, sha256);
        return result;
    }
    void *bytes =
        mmap(NULL, inode->size, PROT_READ, MAP_PRIVATE, drive->fd, (off_t)inode->block * EROFS_BLOCK);
    if (bytes == MAP_FAILED)
        return fail_errno("cannot read the workspace's drive");
    *id = object_id("blob", bytes, inode->size, sha256);
    return munmap(bytes, inode->size);
}

/* Git sorts a folder's name as if it ended with a slash. */
static int list_as_git(const ErofsReader *drive, const ErofsListing *listing, Strings *names) {
    ErofsInode inode;
    for (size_t i = 0; i < listing->names.count; i++) {
        if (erofs_find(drive, listing, listing->names.items[i], &inode) < 0)
            return -1;
        if (!equal(listing->names.items[i], ".git"))
            strings_add_owned(names,
                              string_format("%s%s", listing->names.items[i], S_ISDIR(inode.mode) ? "/" : ""));
    }
    strings_sort(names);
    return 0;
}

/* Returns 1 if it holds a file at any depth, else 0. */
static int hash_folder(const ErofsReader *drive, const ErofsInode *folder, bool sha256, BlobId *id) {
    AUTO_EROFS_LISTING ErofsListing listing = {0};
    AUTO_STRINGS Strings names = {0};
    AUTO_BUFFER Buffer tree = {0};
    if (erofs_list(drive, folder, &listing) < 0 || list_as_git(drive, &listing, &names) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        char *name = names.items[i];
        ErofsInode inode;
        name[strcspn(name, "/")] = 0;
        int counts = erofs_find(drive, &listing, name, &inode) < 0 ? -1
                     : S_ISDIR(inode.mode)                         ? hash_folder(drive, &inode, sha256, id)
                     : hash_file(drive, &inode, sha256, id) < 0    ? -1
                                                                   : 1;
        if (counts < 0)
            return -1;
        if (!counts)
            continue;
        size_t size = strlen(id->digits) / 2;
        buffer_printf(&tree, "%o %s%c",
                      (inode.mode & S_IFMT) | (!S_ISREG(inode.mode)   ? 0
                                               : inode.mode & S_IXUSR ? 0755
                                                                      : 0644),
                      name, 0);
        sodium_hex2bin(buffer_extend(&tree, size), size, id->digits, 2 * size, NULL, NULL, NULL);
    }
    *id = object_id("tree", buffer_text(&tree), tree.length, sha256);
    return tree.length > 0;
}

int base_tree(int fd, bool sha256, BlobId *id) {
    ErofsReader drive;
    return erofs_open(&drive, fd) < 0 || hash_folder(&drive, &drive.root, sha256, id) < 0 ? -1 : 0;
}

static char *read_ref(const Repository *repository, const char *name) {
    AUTO_BUFFER Buffer text = {0};
    AUTO_FREE char *ending = string_format(" %s\n", name);
    if (read_file_beneath(equal(name, "HEAD") ? repository->own : repository->common, name, &text,
                          REFS_LIMIT) == 0)
        return string_from(buffer_text(&text), strcspn(buffer_text(&text), "\r\n"));
    const char *all =
        read_file_beneath(repository->common, "packed-refs", &text, REFS_LIMIT) < 0 ? "" : buffer_text(&text);
    const char *end = strstr(all, ending), *start = end;
    while (start && start > all && start[-1] != '\n')
        start--;
    return end ? string_from(start, (size_t)(end - start)) : string_copy("");
}

BlobId base_commit(const Repository *repository) {
    AUTO_FREE char *value = string_copy(repository->own >= 0 ? "ref: HEAD" : "");
    size_t length = repository->sha256 ? 64 : 40;
    BlobId id = {""};
    for (int hops = 0; hops < MAX_HOPS && starts_with(value, "ref: "); hops++) {
        AUTO_FREE char *before = value;
        value = read_ref(repository, before + strlen("ref: "));
    }
    if (text_is_hex(value, length))
        memcpy(id.digits, value, length);
    return id;
}
