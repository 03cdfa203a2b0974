#include "sandbox/retention.h"

#include <errno.h>
#include <fts.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "sandbox/evidence.h"
#include "sandbox/idle_talks.h"

#define SETTINGS_FILE "retention.json"
#define SETTINGS_VERSION 1
/* Its time is that of the last sweep. */
#define LOCK_FILE "retention.lock"
/* There if the last sweep found that open incidents leave no room for another. */
#define CROWDED_FILE "retention.crowded"
#define SWEEP_INTERVAL_SECONDS 60
/* Whoever made a bundle is about to read it. */
#define GRACE_SECONDS 120

/* All that one sandbox has left. */
typedef struct Remains {
    const char *id;
    uint64_t size, dump; /* the second is a part of the first */
    time_t changed;
    bool has_evidence;
} Remains;

static const char *const areas[] = {AREA_BUNDLES, AREA_QUARANTINE};

static uint64_t default_size(const State *state) {
    struct statvfs disk;
    uint64_t tenth = fstatvfs(state->fd, &disk) < 0 ? 0 : disk.f_blocks * disk.f_frsize / 10 / MIB * MIB;
    return tenth ? smaller(tenth, 20 * GIB) : 20 * GIB;
}

int retention_read(const State *state, Retention *retention) {
    *retention = (Retention){UINT64_C(30) * 86400000, default_size(state)};
    if (faccessat(state->fd, SETTINGS_FILE, F_OK, 0) < 0 && errno == ENOENT)
        return 0;
    AUTO_JSON json_t *saved = json_read_versioned(state->fd, SETTINGS_FILE, SETTINGS_VERSION);
    json_int_t age = -1, size = -1;
    if (saved && (json_unpack(saved, "{sI sI}", "age_ms", &age, "size", &size) < 0 || age < 0 || size < 0))
        return fail(SETTINGS_FILE " is damaged: it needs age_ms and size");
    *retention = (Retention){(uint64_t)age, (uint64_t)size};
    return saved ? 0 : -1;
}

int retention_save(const State *state, const Retention *retention) {
    AUTO_JSON json_t *saved = json_pack("{si sI sI}", "version", SETTINGS_VERSION, "age_ms",
                                        (json_int_t)retention->age_ms, "size", (json_int_t)retention->size);
    return json_save(state->fd, SETTINGS_FILE, saved, 0600);
}

/* By blocks, since a dump is sparse. Only the folders' own times count: an artifact's is the guest's. */
static Remains measure(const State *state, const char *id) {
    Remains remains = {id};
    for (size_t i = 0; i < COUNT_OF(areas); i++) {
        AUTO_FREE char *path = string_format("%s/%s/%s", state->path, areas[i], id);
        FTS *walk = fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
        for (FTSENT *entry; walk && (entry = fts_read(walk));) {
            if (entry->fts_info == FTS_DP || entry->fts_info == FTS_NS || entry->fts_info == FTS_ERR)
                continue;
            uint64_t size = (uint64_t)entry->fts_statp->st_blocks * 512;
            remains.size += size;
            remains.dump += entry->fts_level == 1 && equal(entry->fts_name, MEMORY_DUMP_FILE) ? size : 0;
            remains.has_evidence |= equal(areas[i], AREA_QUARANTINE);
            if (entry->fts_level == 0 && entry->fts_statp->st_mtime > remains.changed)
                remains.changed = entry->fts_statp->st_mtime;
        }
        if (walk)
            fts_close(walk);
    }
    return remains;
}

/* CORDON_HOME may have been pointed at a folder that holds something else. */
static int list_ids(const State *state, const char *area_name, Strings *ids) {
    AUTO_STRINGS Strings names = {0};
    AUTO_CLOSE int area = open_folder(state->fd, area_name);
    if (area < 0 ? errno != ENOENT : list_folder(area, &names) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++)
        if (id_is_valid(names.items[i]))
            strings_add(ids, names.items[i]);
    return 0;
}

static void count(Usage *usage, const Remains *remains) {
    usage->count++;
    usage->size += remains->size;
}

/* Closed incidents come last, or one dump would push out a thousand bundles. */
static int dearest_first(const void *a, const void *b) {
    const Remains *first = a, *second = b;
    return first->has_evidence != second->has_evidence
               ? first->has_evidence - second->has_evidence
               : (first->changed < second->changed) - (first->changed > second->changed);
}

/* In one step, so that nobody finds half a bundle; unless the disk is too full for that. */
static int discard(const State *state, const char *id) {
    for (size_t i = 0; i < COUNT_OF(areas); i++) {
        AUTO_FREE char *path = path_join(areas[i], id);
        AUTO_CLOSE int area = faccessat(state->fd, path, F_OK, 0) < 0 ? -1 : open_folder(state->fd, areas[i]);
        if (area >= 0 && state_discard(state, area, id) < 0 && remove_tree(area, id) < 0)
            return -1;
    }
    return 0;
}

static bool is_in_use(const State *state, const Remains *remains) {
    AUTO_FREE char *claim = path_join(AREA_SANDBOXES, remains->id);
    AUTO_FREE char *awaited = path_join(AREA_UNDELIVERED, remains->id);
    return labs(time(NULL) - remains->changed) < GRACE_SECONDS || claim_is_held(state, claim) ||
           faccessat(state->fd, awaited, F_OK, 0) == 0;
}

int retention_apply(const State *state, bool removes, Holdings *holdings) {
    AUTO_STRINGS Strings ids = {0};
    AUTO_FREE Remains *all = NULL;
    Retention limits;
    size_t total = 0;
    uint64_t open_dumps = 0;
    *holdings = (Holdings){0};
    if (retention_read(state, &limits) < 0 || list_ids(state, AREA_BUNDLES, &ids) < 0 ||
        list_ids(state, AREA_QUARANTINE, &ids) < 0)
        return -1;
    strings_sort(&ids);
    for (size_t i = 0; i < ids.count; i++) {
        if (i > 0 && equal(ids.items[i], ids.items[i - 1]))
            continue;
        Remains remains = measure(state, ids.items[i]);
        if (evidence_is_open(state, remains.id)) {
            count(&holdings->open, &remains);
            open_dumps += remains.dump;
        } else {
            all = grow_array(all, total, sizeof *all);
            all[total++] = remains;
        }
    }
    if (total)
        qsort(all, total, sizeof *all, dearest_first);
    for (size_t i = 0; i < total; i++) {
        bool is_old = limits.age_ms && all[i].changed < time(NULL) - (time_t)(limits.age_ms / 1000);
        bool is_over = limits.size && holdings->kept.size + all[i].size > limits.size;
        bool goes = (is_old || is_over) && !is_in_use(state, &all[i]);
        if (goes && removes && discard(state, all[i].id) < 0)
            return -1;
        count(goes ? &holdings->removed : &holdings->kept, &all[i]);
    }
    if (!removes)
        return 0;
    if (limits.size && holdings->open.size - open_dumps > limits.size)
        write_file(state->fd, CROWDED_FILE, "");
    return idle_talks_prune(state, limits.age_ms);
}

void retention_apply_if_due(const State *state, const char *id) {
    AUTO_CLOSE int lock = open_beneath(state->fd, LOCK_FILE, O_RDWR | O_CREAT, 0600);
    struct stat last = {0};
    Retention limits;
    if (retention_read(state, &limits) < 0 ||
        (lock >= 0 && (flock(lock, LOCK_EX | LOCK_NB) < 0 || fstat(lock, &last) < 0)))
        return;
    if (labs(time(NULL) - last.st_mtime) < SWEEP_INTERVAL_SECONDS &&
        (!limits.size || measure(state, id).size < limits.size / 100))
        return;
    futimens(lock, NULL);
    retention_apply(state, true, &(Holdings){0});
}

/* In doubt, there is room. */
static int check_open_incidents(const State *state, bool with_dumps) {
    AUTO_STRINGS Strings ids = {0};
    Retention limits;
    uint64_t size = 0;
    if (retention_read(state, &limits) < 0 || !limits.size || list_ids(state, AREA_QUARANTINE, &ids) < 0)
        return 0;
    for (size_t i = 0; i < ids.count; i++) {
        Remains remains = evidence_is_open(state, ids.items[i]) ? measure(state, ids.items[i]) : (Remains){0};
        size += remains.size - (with_dumps ? 0 : remains.dump);
    }
    return size <= limits.size
               ? 0
               : fail_because(with_dumps ? 0 : EDQUOT,
                              "open incidents already take more than %s%s; see `cordon quarantine close` "
                              "and `cordon retention`",
                              format_size(limits.size).text, with_dumps ? "" : " besides their dumps");
}

int retention_admit_dump(const State *state) {
    return check_open_incidents(state, true);
}

int retention_admit_sandbox(const State *state) {
    if (faccessat(state->fd, CROWDED_FILE, F_OK, 0) < 0)
        return 0;
    if (check_open_incidents(state, false) < 0)
        return fail_context("no sandbox can start");
    unlinkat(state->fd, CROWDED_FILE, 0);
    return 0;
}
