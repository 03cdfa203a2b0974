/* The guest's file service: how the host lists, reads and writes the guest's files on one stream.
 *
 * A record is a u32 length and then that many bytes, the first of which is its type. The host decides what is
 * looked at, so the host's limits bound the work. Requests may be sent ahead; each is answered in turn, and
 * each answer ends with FILES_DONE. */
#pragma once

#include "base/io.h"

#define FILES_CHUNK (64 * KIB)

typedef enum FilesRecord {
    FILES_STAT = 1,     /* string path, u8 follow a link -> FILES_ENTRY */
    FILES_LIST,         /* string path -> FILES_ENTRY, sorted by name */
    FILES_LIST_TOUCHED, /* string path within the workspace -> FILES_ENTRY for what may have changed there */
    FILES_READ,         /* string path -> FILES_DATA */
    FILES_WRITE,        /* string path, u32 mode; then FILES_DATA and FILES_DONE from the host */
    FILES_MAKE_FOLDER,  /* string path, u32 mode */
    FILES_MAKE_LINK,    /* string path, string target */
    FILES_COMMITS,      /* -> FILES_DATA: a git bundle of the commits made in the workspace, if any */

    FILES_ENTRY, /* Entry */
    FILES_DATA,  /* bytes */
    FILES_DONE,  /* u32 errno */
} FilesRecord;

typedef enum EntryKind {
    ENTRY_FILE = 1,
    ENTRY_FOLDER,
    ENTRY_LINK,
    ENTRY_OTHER,
    /* Only in answer to FILES_LIST_TOUCHED: */
    ENTRY_REMOVED,
    ENTRY_REPLACED_FOLDER, /* moved here or made anew: nothing is left of a folder that had its name */
} EntryKind;

typedef struct Entry {
    const char *name, *target;
    EntryKind kind;
    uint32_t mode;
    uint64_t size;
} Entry;

void put_entry(Buffer *buffer, const Entry *entry);
/* Marks the reader if the name could lead out of its folder, or a value cannot be true. */
void get_entry(Reader *reader, Entry *entry);

/* Records on a descriptor, buffered both ways. */
typedef struct Records {
    int fd;
    int64_t patience_ms; /* how long the peer may stay silent or not read; 0 for ever */
    Buffer input, output;
    size_t consumed;
} Records;

#define AUTO_RECORDS CLEANUP(records_free)
/* Leaves the descriptor open. */
void records_free(Records *records);
int records_send(Records *records, FilesRecord type, const void *body, size_t length);
int records_send_done(Records *records, int error_number);
int records_flush(Records *records);
/* Returns the record's type. Flushes before it waits. `body` lasts until the next call. */
int records_receive(Records *records, Reader *body);
