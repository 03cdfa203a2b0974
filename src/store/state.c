#include "store/state.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/error.h"
#include "base/io.h"
#include "base/json.h"
#include "base/text.h"

#define NODE_FILE "node.json"
#define NODE_VERSION 1
/* The version of the folder's layout, and of the files in it that have none of their own. Without this file
 * it is 1. */
#define LAYOUT_FILE "layout.json"
#define LAYOUT_VERSION 1

char *state_path(void) {
    const char *own = getenv("CORDON_HOME"), *xdg = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    if (own && *own)
        return string_copy(own);
    if (xdg && *xdg == '/')
        return path_join(xdg, "cordon");
    if (home && *home == '/')
        return path_join(home, ".local/state/cordon");
    fail("there is no place for Cordon's state: set HOME or CORDON_HOME");
    return NULL;
}

#define ANNEX_LINK "annex"

static Salvage *salvage;

void state_salvage_with(Salvage *function) {
    salvage = function;
}

static int remove_annex(int claim, const char *name) {
    char path[PATH_MAX] = "";
    if (readlinkat(claim, ANNEX_LINK, path, sizeof path - 1) <= 0 || !ends_with(path, name))
        return 0;
    AUTO_FREE char *above = string_from(path, (size_t)(path_name(path) - path));
    AUTO_CLOSE int folder = open_folder(AT_FDCWD, above);
    return (folder < 0 || remove_tree(folder, path_name(path)) < 0) && failure_is_shortage() ? -1 : 0;
}

static int wind_up(const State *state, const char *area, int claim, const char *name) {
    return !equal(area, AREA_SANDBOXES) ? remove_annex(claim, name)
           : salvage                    ? salvage(state, claim, name)
                                        : 0;
}

static void sweep(const State *state, const char *area_name) {
    AUTO_STRINGS Strings names = {0};
    AUTO_CLOSE int area = open_folder(state->fd, area_name);
    if (area < 0 || list_folder(area, &names) < 0)
        return;
    for (size_t i = 0; i < names.count; i++) {
        /* CORDON_HOME may have been pointed at a folder that holds something else. */
        if (!id_is_valid(names.items[i]))
            continue;
        AUTO_CLOSE int fd = open_beneath(area, names.items[i], O_RDONLY | O_DIRECTORY, 0);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 &&
            wind_up(state, area_name, fd, names.items[i]) == 0)
            remove_tree(area, names.items[i]);
    }
}

int check_layout(int folder) {
    if (faccessat(folder, LAYOUT_FILE, F_OK, 0) < 0 && errno == ENOENT)
        return 0;
    AUTO_JSON json_t *layout = json_read_versioned(folder, LAYOUT_FILE, LAYOUT_VERSION);
    return layout ? 0 : -1;
}

static int read_node(int folder, NodeName *node) {
    if (faccessat(folder, NODE_FILE, F_OK, 0) < 0 && errno == ENOENT)
        return 0;
    AUTO_JSON json_t *saved = json_read_versioned(folder, NODE_FILE, NODE_VERSION);
    if (!saved && !failure_is_final())
        return -1;
    if (!is_node_name(json_get_text(saved, "name")))
        return fail(NODE_FILE " is damaged; remove it, and start the server again");
    snprintf(node->text, sizeof node->text, "%s", json_get_text(saved, "name"));
    return 0;
}

int state_open(State *state) {
    NodeName node = {0};
    struct stat status;
    AUTO_FREE char *path = state_path();
    if (!path)
        return -1;
    AUTO_CLOSE int fd = make_folder(AT_FDCWD, path, 0700);
    AUTO_FREE char *absolute = fd < 0 ? NULL : realpath(path, NULL);
    if (!absolute || fstat(fd, &status) < 0)
        return fail_errno("cannot use %s as the state folder (set CORDON_HOME to choose another)", path);
    /* A common umask makes every new folder writable by its group, so that much is mended. */
    if (status.st_uid != geteuid() || status.st_mode & S_IWOTH ||
        (status.st_mode & S_IWGRP && fchmod(fd, status.st_mode & 07755) < 0))
        return fail("the state folder %s must belong to you, and others must not be able to write to it",
                    path);
    if (check_layout(fd) < 0 || read_node(fd, &node) < 0)
        return fail_context("cannot use %s as the state folder", path);
    *state = (State){.path = TAKE(absolute), .fd = take_fd(&fd), .node = node};
    sweep(state, AREA_SANDBOXES);
    sweep(state, AREA_DRAFTS);
    return 0;
}

void state_close(State *state) {
    if (state->path)
        close_fd(&state->fd);
    string_set(&state->path, NULL);
}

int state_area(const State *state, const char *area) {
    int fd = make_folder(state->fd, area, 0700);
    return fd < 0 ? fail_context("in the state folder %s", state->path) : fd;
}

int state_save_node(const State *state) {
    AUTO_JSON json_t *saved = json_pack("{si ss}", "version", NODE_VERSION, "name", state->node.text);
    AUTO_BUFFER Buffer text = {0};
    json_render(saved, true, &text);
    return *state->node.text ? replace_file_durably(state->fd, NODE_FILE, text.data, text.length, 0600)
                             : remove_tree(state->fd, NODE_FILE);
}

int claim_new(const State *state, const char *area_name, Claim *claim) {
    AUTO_CLOSE int area = state_area(state, area_name);
    if (area < 0)
        return -1;
    NodeName node = equal(area_name, AREA_DRAFTS) ? (NodeName){0} : state->node;
    for (;;) {
        char name[sizeof claim->name] = "";
        struct stat status;
        if (id_new(node, name) < 0)
            return -1;
        if (mkdirat(area, name, 0700) < 0)
            return fail_errno("cannot make a folder in %s/%s", state->path, area_name);
        AUTO_CLOSE int fd = open_folder(area, name);
        if (fd < 0 ? errno != ENOENT : lock_fd(fd, LOCK_EX) < 0)
            return -1;
        /* A sweep may have come between making it and locking it. */
        if (fd >= 0 && fstatat(area, name, &status, 0) == 0) {
            memcpy(claim->name, name, sizeof name);
            claim->area = take_fd(&area);
            claim->fd = take_fd(&fd);
            return 0;
        }
    }
}

bool claim_is_held(const State *state, const char *path) {
    AUTO_CLOSE int folder = open_folder(state->fd, path);
    return folder < 0 ? errno != ENOENT : flock(folder, LOCK_SH | LOCK_NB) < 0;
}

int claim_annex(const Claim *claim, int folder, const char *name) {
    AUTO_FREE char *above = realpath(fd_path(folder).text, NULL);
    AUTO_FREE char *path = above ? path_join(above, name) : NULL;
    return !path || symlinkat(path, claim->fd, ANNEX_LINK) < 0 ? fail_errno("cannot take note of %s", name)
                                                               : 0;
}

void claim_leave(Claim *claim) {
    if (!*claim->name)
        return;
    close_fd(&claim->fd);
    close_fd(&claim->area);
    *claim->name = 0;
}

void claim_release(Claim *claim) {
    if (!*claim->name)
        return;
    int saved = errno;
    remove_tree(claim->area, claim->name);
    claim_leave(claim);
    errno = saved;
}

int claim_publish(Claim *claim, int folder, const char *name) {
    AUTO_STRINGS Strings files = {0};
    if (list_folder(claim->fd, &files) < 0)
        return -1;
    for (size_t i = 0; i < files.count; i++) {
        AUTO_CLOSE int fd = openat(claim->fd, files.items[i], O_RDONLY | O_CLOEXEC);
        if (fd < 0 || fsync(fd) < 0)
            return fail_errno("cannot save %s", files.items[i]);
    }
    if (fsync(claim->fd) < 0 ||
        (renameat(claim->area, claim->name, folder, name) < 0 && errno != ENOTEMPTY && errno != EEXIST))
        return fail_errno("cannot save %s", name);
    claim_release(claim);
    return 0;
}

int state_discard(const State *state, int folder, const char *name) {
    AUTO_CLAIM Claim bin = {0};
    if (claim_new(state, AREA_DRAFTS, &bin) < 0)
        return -1;
    /* One that is in use takes the bin's place, and goes with the first sweep after that. */
    AUTO_CLOSE int held = open_beneath(folder, name, O_RDONLY | O_DIRECTORY, 0);
    if (held >= 0 && flock(held, LOCK_EX | LOCK_NB) < 0 && renameat(folder, name, bin.area, bin.name) == 0) {
        claim_leave(&bin);
        return 0;
    }
    return renameat(folder, name, bin.fd, "discarded") < 0 && errno != ENOENT
               ? fail_errno("cannot remove %s", name)
               : 0;
}

int state_make_secret(const State *state, const char *name) {
    uint8_t random[32];
    char digits[2 * sizeof random + 1];
    AUTO_CLOSE int lock = open_folder(state->fd, ".");
    if (lock < 0 || lock_fd(lock, LOCK_EX) < 0 || random_bytes(random, sizeof random) < 0)
        return -1;
    text_hex(digits, random, sizeof random);
    return faccessat(state->fd, name, F_OK, 0) == 0
               ? 0
               : replace_file_durably(state->fd, name, digits, strlen(digits), 0600);
}
