/* An agent's operations on a sandbox's files. Unlike `cordon cp`, they run as a process of the workload,
 * under the guard and the limits. Whatever changes a file, or looks outside the workspace, passes the taint
 * gate, and whatever comes back is recorded. A change returns once its step is signed.
 *
 * Each returns 0; an errno if the path or the guest refuses it; or -1, as after a hold or a quarantine.
 * Either failure is recorded. A path starts from the workspace, or with ~ from the workload's home.
 *
 * A file's details are JSON with the fields of Details (wire/files.h): "path", "target", "change", "kind",
 * "mode", "user", "group", "size" and "modified". */
#pragma once

#include "sandbox/sandbox.h"
#include "wire/files.h"

#define FILE_SIZE_LIMIT (512 * MIB)
/* For what is handled in memory: an agent's own write, and an edit. */
#define FILE_TEXT_LIMIT (4 * MIB)

/* The absolute path that `given` means, without . and .., whatever links it has. NULL if it is no path. */
char *files_resolve(const Sandbox *sandbox, const char *given);
/* What ~ stands for in the sandbox of this record. */
const char *files_home(const json_t *record);

/* `into` is an empty file. More than `limit` bytes is EFBIG. */
int files_read(Sandbox *sandbox, const char *path, int into, uint64_t limit);
/* These two make the parents. A file that is there keeps its mode. Nobody knows who wrote `content`, which is
 * a whole file; but `text` is the agent's own words. */
int files_upload(Sandbox *sandbox, const char *path, int content);
int files_write(Sandbox *sandbox, const char *path, const char *text);
/* Unless `all`, `old` has to occur exactly once. */
int files_edit(Sandbox *sandbox, const char *path, const char *old, const char *new, bool all, size_t *count);

/* Of a link, not of what it leads to. */
int files_stat(Sandbox *sandbox, const char *path, json_t **details);
/* An array, each folder before what it holds. */
int files_list(Sandbox *sandbox, const char *path, uint32_t depth, json_t **details);
/* With its parents. EEXIST if it is there. */
int files_make_folder(Sandbox *sandbox, const char *path, json_t **details);
int files_move(Sandbox *sandbox, const char *source, const char *target, json_t **details);
/* With all that is beneath it. What is not there is no failure. */
int files_remove(Sandbox *sandbox, const char *path);

/* A sandbox has at most WATCHERS_AT_ONCE watches of both kinds; one more is EUSERS. This kind lasts until
 * worker_stop(). The worker's socket is readable when there is a change. */
int files_watch(Sandbox *sandbox, const char *path, bool recursive, Worker *watch);
int files_next_change(Sandbox *sandbox, Worker *watch, json_t **details);
/* This kind stays in the guest, under a name of WATCHER_NAME_LENGTH hex digits. An unknown name is ESRCH. */
int files_add_watcher(Sandbox *sandbox, const char *path, bool recursive, const char *name);
int files_take_changes(Sandbox *sandbox, const char *name, json_t **details);
int files_end_watcher(Sandbox *sandbox, const char *name);
