/* cordon-alerts: seals evidence, and empties the outbox. It has the libraries that a supervisor should not
 * carry. */
#include <errno.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <unistd.h>

#include "alerts/outbox.h"
#include "alerts/send.h"
#include "base/error.h"

typedef struct Round {
    State state;
    int outbox;
    Strings down; /* destinations that have failed in this round, and are not waited for again */
} Round;

/* Whether no destination is left. */
static bool deliver(Round *round, json_t *letter) {
    json_t *alert = json_object_get(letter, "alert"), *to = json_object_get(letter, "to"), *place;
    const char *id = json_get_text(json_object_get(alert, "finding_info"), "uid"), *kind;
    AUTO_FREE char *text = json_dumps(alert, JSON_COMPACT | JSON_ENSURE_ASCII);
    AUTO_FREE char *name = string_format("%s" LETTER_SUFFIX, id);
    AUTO_FREE char *sandbox = path_join(AREA_SANDBOXES, id);
    void *next;
    if (!text || (json_object_get(letter, "provisional") && claim_is_held(&round->state, sandbox)))
        return false;
    json_object_foreach_safe (to, next, kind, place) {
        AUTO_FREE char *key = json_dumps(place, 0);
        if (strings_contain(&round->down, key))
            continue;
        if (alert_send(&round->state, kind, place, text) < 0) {
            if (errno != EREMOTE && errno != EMSGSIZE)
                strings_add(&round->down, key);
            notify("the alert has not reached the %s: %s", kind, failure());
            continue;
        }
        json_object_del(to, kind);
        if (json_object_size(to))
            outbox_put(&round->state, letter);
    }
    return json_object_size(to) == 0 && (unlinkat(round->outbox, name, 0) == 0 || errno == ENOENT);
}

/* But the one that was just tried. */
static uint32_t deliver_all(Round *round, const json_t *tried) {
    AUTO_STRINGS Strings names = {0};
    uint32_t waiting = 0;
    remove_stale_drafts(round->outbox);
    list_folder(round->outbox, &names);
    for (size_t i = 0; i < names.count; i++) {
        if (*names.items[i] == '.' || !ends_with(names.items[i], LETTER_SUFFIX))
            continue;
        AUTO_JSON json_t *letter = json_read_versioned(round->outbox, names.items[i], LETTER_VERSION);
        if (!letter)
            notify("an alert cannot be sent: %s", failure());
        waiting += !letter || json_equal(letter, tried) || !deliver(round, letter);
    }
    return waiting;
}

static int job_deliver(Message *request, Buffer *reply) {
    static Round round;
    static Strings environment;
    round.state = (State){.path = string_copy(get_string(&request->body)), .fd = message_take_fd(request, 0)};
    AUTO_JSON json_t *letter = json_loads(get_string(&request->body), 0, NULL);
    get_strings(&request->body, &environment);
    for (size_t i = 0; i < environment.count; i++)
        putenv(environment.items[i]);
    round.outbox = state_area(&round.state, AREA_OUTBOX);
    if (get_u8(&request->body)) {
        if (fork() != 0)
            return 0;
        notices_go_to_socket(-1);
        close(WORKER_SOCKET);
        if (flock(round.outbox, LOCK_EX | LOCK_NB) == 0)
            deliver_all(&round, NULL);
        _exit(0);
    }
    /* Even with no outbox, the letter in hand is tried. */
    if (round.outbox >= 0 && lock_fd(round.outbox, LOCK_EX) < 0)
        return -1;
    bool is_filed = !letter || outbox_put(&round.state, letter) == 0;
    bool undelivered = letter && !deliver(&round, letter);
    if (undelivered && !is_filed && outbox_put(&round.state, letter) < 0)
        notify("%s; it is not tried again", failure());
    put_u32(reply, deliver_all(&round, letter));
    put_u8(reply, undelivered);
    return 0;
}

static int seal(int fd, Strings *digests) {
    static uint8_t chunk[64 * KIB];
    static const uint8_t zeros[sizeof chunk];
    uint8_t digest[EVP_MAX_MD_SIZE];
    char digits[2 * sizeof digest + 1];
    unsigned size;
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    bool fine = hash && EVP_DigestInit_ex(hash, EVP_sha256(), NULL);
    off_t offset = 0, empty_since = 0;
    for (ssize_t count = 1; fine && count > 0; offset += count) {
        fine = (count = pread(fd, chunk, sizeof chunk, offset)) >= 0 &&
               EVP_DigestUpdate(hash, chunk, (size_t)count);
        if (!fine || (count && memcmp(chunk, zeros, (size_t)count) == 0))
            continue;
        if (offset > empty_since)
            fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, empty_since, offset - empty_since);
        empty_since = offset + count;
    }
    fine = fine && EVP_DigestFinal_ex(hash, digest, &size) && fsync(fd) == 0;
    EVP_MD_CTX_free(hash);
    if (!fine)
        return fail_errno("cannot read a file of the evidence");
    text_hex(digits, digest, size);
    strings_add(digests, digits);
    return 0;
}

static int job_seal(Message *request, Buffer *reply) {
    AUTO_STRINGS Strings digests = {0};
    for (size_t i = 0; i < request->fds.count; i++)
        if (seal(message_fd(request, i), &digests) < 0)
            return -1;
    put_strings(reply, &digests);
    return 0;
}

int main(void) {
    static const Job jobs[] = {{ALERTS_DELIVER, job_deliver}, {ALERTS_SEAL, job_seal}};
    return worker_main(jobs, COUNT_OF(jobs));
}
