#include "api/tokens.h"

#include <errno.h>
#include <sodium.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/io.h"
#include "base/text.h"

#define TOKEN_VERSION 1
#define TOKEN_BYTES 20

bool secrets_equal(const char *a, const char *b) {
    return strlen(a) == strlen(b) && sodium_memcmp(a, b, strlen(a)) == 0;
}

json_t *token_by_id(const State *state, const char *id) {
    AUTO_FREE char *path = string_format(AREA_TOKENS "/%s.json", id);
    if (text_is_hex(id, ID_DIGITS) && (faccessat(state->fd, path, F_OK, 0) == 0 || errno != ENOENT))
        return json_read_versioned(state->fd, path, TOKEN_VERSION);
    errno = ENOENT;
    return fail("the token is not known, or was removed"), NULL;
}

json_t *token_verify(const State *state, const char *token) {
    Digest digest = digest_of(token, strlen(token));
    AUTO_FREE char *id = string_from(digest.digits, ID_DIGITS);
    AUTO_JSON json_t *terms = token_by_id(state, id);
    if (terms && !secrets_equal(json_get_text(terms, "sha256"), digest.digits))
        return token_by_id(state, "");
    return TAKE(terms);
}

json_t *tokens_list(const State *state) {
    AUTO_STRINGS Strings names = {0};
    AUTO_CLOSE int area = state_area(state, AREA_TOKENS);
    AUTO_JSON json_t *list = json_array();
    if (area < 0 || list_folder(area, &names) < 0)
        return NULL;
    for (size_t i = 0; i < names.count; i++) {
        if (!ends_with(names.items[i], ".json"))
            continue;
        json_t *terms = json_read_versioned(area, names.items[i], TOKEN_VERSION);
        if (!terms)
            return NULL;
        json_object_del(terms, "sha256");
        json_insert_sorted(list, "created", terms);
    }
    return TAKE(list);
}

static const json_t *named(const json_t *list, const char *name) {
    for (size_t i = 0; *name && i < json_array_size(list); i++)
        if (equal(json_get_text(json_array_get(list, i), "name"), name))
            return json_array_get(list, i);
    return NULL;
}

char *token_create(const State *state, json_t *terms) {
    uint8_t random[TOKEN_BYTES];
    char digits[2 * TOKEN_BYTES + 1];
    AUTO_CLOSE int area = state_area(state, AREA_TOKENS);
    AUTO_JSON json_t *others = area < 0 || lock_fd(area, LOCK_EX) < 0 ? NULL : tokens_list(state);
    if (!others || random_bytes(random, sizeof random) < 0)
        return NULL;
    if (named(others, json_get_text(terms, "name")))
        return fail("there already is a token named %s", json_get_text(terms, "name")), NULL;
    text_hex(digits, random, sizeof random);
    AUTO_FREE char *token = string_format(TOKEN_PREFIX "%s", digits);
    Digest digest = digest_of(token, strlen(token));
    AUTO_FREE char *file = string_format("%.*s.json", ID_DIGITS, digest.digits);
    json_object_update_new(terms, json_pack("{si ss# ss}", "version", TOKEN_VERSION, "id", digest.digits,
                                            ID_DIGITS, "created", format_now().text));
    AUTO_JSON json_t *stored = json_deep_copy(terms);
    AUTO_BUFFER Buffer text = {0};
    json_object_set_new(stored, "sha256", json_string(digest.digits));
    json_render(stored, true, &text);
    return replace_file_durably(area, file, text.data, text.length, 0600) < 0 ? NULL : TAKE(token);
}

int token_remove(const State *state, const char *reference) {
    AUTO_CLOSE int area = state_area(state, AREA_TOKENS);
    /* By id, even one whose file is damaged can be removed. */
    AUTO_JSON json_t *list = tokens_list(state);
    const json_t *terms = named(list, reference);
    const char *id = terms ? json_get_text(terms, "id") : reference;
    AUTO_FREE char *file = string_format("%s.json", id);
    if (area < 0)
        return -1;
    if (!text_is_hex(id, ID_DIGITS) || faccessat(area, file, F_OK, 0) < 0)
        return fail("there is no token with that id or name; `cordon token ls` lists them");
    /* A power cut must not bring it back. */
    return unlinkat(area, file, 0) < 0 || fsync(area) < 0 ? fail_errno("cannot remove the token") : 0;
}
