/* What is to be scanned: some files of a tree, or a change from one tree to another. */
#pragma once

#include "scan/tree.h"
#include "workspace/repository.h"

#define REPOSITORY_RULES ".cordon/rules"

typedef struct Subject {
    Ground ground;
    Tree before, after;
    bool is_change;
    Strings paths;    /* unless it is a change, where they are those that either tree overrides */
    Strings packages; /* folders of installed packages, which the walk passed by */
} Subject;

/* `folder` is -1 for a drive, which is then the caller's to open. A subject lasts until the worker ends. */
Subject *subject_new(int folder, uint64_t file_limit);

/* Files, and all in folders that git would not ignore. `repository` may be NO_REPOSITORY. */
int subject_add_paths(Subject *subject, const Repository *repository, const Strings *paths);

/* Lays a patch over the ground. With `may_be_applied`, the ground may also be its result. */
int subject_add_patch(Subject *subject, Reader patch, bool may_be_applied);

typedef struct Revisions {
    const char *top, *inner; /* the working tree; and the ground's folder within it, or "" */
    const char *base;        /* NULL for HEAD */
    bool staged;             /* up to the index, and not the working tree */
    const char *index;       /* the one that git gives a hook, or NULL */
    const Buffer *excludes;  /* the user's own ignore rules */
} Revisions;

/* The change since the base, or rather since HEAD branched off from it. */
int subject_add_revisions(Subject *subject, const Revisions *revisions);

/* The `before` tree, for a later worker. */
void put_baseline(Buffer *buffer, const Subject *subject);
void get_baseline(Reader *reader, Subject *subject);
