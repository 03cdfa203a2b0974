#include "scan/secrecy.h"

#include <ctype.h>
#include <strings.h>

#include "scan/credentials.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define WORDS_MAX 16
#define WORD_MAX 31

/* What a name says of its value. The less it says, the more the value must look like a secret. */
typedef enum Role { ROLE_NONE, ROLE_VAGUE, ROLE_KEY, ROLE_SECRET, ROLE_PASSWORD } Role;

/* The runs of letters, in lower case, split at camel humps too. Of too many, the last are kept. */
typedef struct Words {
    char items[WORDS_MAX][WORD_MAX + 1];
    size_t count;
} Words;

static bool is_hump(const char *next) {
    return isupper((uint8_t)*next) && (islower((uint8_t)next[-1]) || islower((uint8_t)next[1]));
}

static Words words_of(const char *text) {
    Words words = {0};
    for (size_t length = 0; *text; text++) {
        if (!isalpha((uint8_t)*text) || (length && is_hump(text)))
            length = 0;
        if (!isalpha((uint8_t)*text) || length == WORD_MAX)
            continue;
        if (!length && words.count == WORDS_MAX)
            memmove(words.items[0], words.items[1], --words.count * sizeof words.items[0]);
        char *word = words.items[length ? words.count - 1 : words.count++];
        word[length++] = (char)tolower((uint8_t)*text);
        word[length] = 0;
    }
    return words;
}

/* A list has a space on both sides of each word. */
static bool among(const char *word, const char *list) {
    size_t length = strlen(word);
    for (const char *next = list; length && (next = strstr(next + 1, word));)
        if (next[-1] == ' ' && next[length] == ' ')
            return true;
    return false;
}

static bool any_among(const Words *words, const char *list) {
    for (size_t i = 0; i < words->count; i++)
        if (among(words->items[i], list))
            return true;
    return false;
}

static bool made_of(const char *text, const char *letters) {
    return !text[strspn(text, letters)];
}

static bool contains_any(const char *text, const char *const *parts) {
    while (*parts && !strcasestr(text, *parts))
        parts++;
    return *parts;
}
#define CONTAINS(text, ...) contains_any(text, (const char *const[]){__VA_ARGS__, NULL})

static size_t variety(const char *text) {
    bool seen[256] = {0};
    size_t count = 0;
    for (; *text; seen[(uint8_t)*text++] = true)
        count += !seen[(uint8_t)*text];
    return count;
}

static bool changes_class(int first, int second) {
    if (strchr("_-./:", first) || strchr("_-./:", second))
        return false;
    return !isdigit(first) != !isdigit(second) || !isalpha(first) != !isalpha(second) ||
           (islower(first) && isupper(second));
}

/* Words and versions keep to one class of characters for longer than keys do. */
static bool looks_random(const char *text) {
    size_t length = strlen(text), changes = 0;
    if (length < 16 || strchr(text, ' '))
        return false;
    for (const uint8_t *next = (const uint8_t *)text; next[1]; next++)
        changes += changes_class(*next, next[1]) && *next < 0x80;
    return changes * (strpbrk(text, DIGITS) ? 5 : 4) >= length && variety(text) >= 8;
}

static bool is_reference(const char *text) {
    static const char *const pairs[] = {"<>", "[]", "{}", "%%", "@@", "__", "()", "$$"};
    size_t length = strlen(text);
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (*text == pairs[i][0] && text[length - 1] == pairs[i][1])
            return true;
    if (*text == '$' && (made_of(text + 1, UPPER DIGITS "_") || made_of(text + 1, LOWER UPPER "_.:")))
        return true;
    if (starts_with(text, "${") || starts_with(text, "$(") ||
        (CONTAINS(text, "${", "#{", "%{", "{{", "{%") && strchr(text, '}')))
        return true;
    return !(looks_random(text) && strpbrk(text, DIGITS)) &&
           CONTAINS(text, "$(", "%(", "<%", "%s", "%v", "{}", "{0}");
}

static bool is_mostly_one_letter(const char *text) {
    size_t counts[256] = {0}, length = strlen(text);
    for (const uint8_t *next = (const uint8_t *)text; *next; next++)
        if (isalnum(*next) && ++counts[*next] * 2 > length)
            return true;
    return false;
}

bool is_sample_token(const char *text) {
    /* The last starts the signature of the token that introductions to JWTs show. */
    return is_mostly_one_letter(text) ||
           CONTAINS(text, "example", "xxxxxx", "placeholder", "redacted", "changeme", "your_", "your-",
                    "_here", "-here", ".SflKxwRJ");
}

bool is_placeholder(const char *text) {
    if (variety(text) < 2 || is_reference(text) || made_of(text, "xX*.-_# ") ||
        CONTAINS(text, "example", "xxxxx", "****", "...", "\xe2\x80\xa6", "\xe2\x80\xa2", "placeholder",
                 "redacted", "changeme", "changeit", "changethis", "replaceme"))
        return true;
    Words words = words_of(text);
    return !looks_random(text) &&
           (strncasecmp(text, "your", 4) == 0 ||
            any_among(&words,
                      " your here change replace insert enter todo fixme tbd dummy fake sample xxx xxxx "));
}

static bool is_hash(const char *text) {
    const char *second = *text ? strchr(text + 1, '$') : NULL;
    if (second && *text == '$' && second - text <= 16 && strlen(second) > 20)
        return true;
    return CONTAINS(text, "pbkdf2", "bcrypt", "scrypt", "argon2", "sha1$", "md5$", "sha256$",
                    "sha256:", "sha512", "{sha", "{ssha", "{cipher}", "enc(", "enc[", "ansible_vault");
}

static bool is_place(const char *text) {
    const char *dot = strrchr(text, '.');
    return starts_with(text, "~/") ||
           CONTAINS(text, "://", ":\\", "../", "classpath:", "file:", "vault:", "arn:") ||
           (dot &&
            among(dot + 1, " pem key crt txt json yml yaml env p12 pfx jks html js py php png svg ")) ||
           (strchr(text, '/') && !looks_random(text) && (*text == '/' || made_of(text, LOWER DIGITS "/_-.")));
}

/* Patterns, selectors, and what lies between two strings that a misread quote joins. */
static bool is_code(const char *text) {
    bool is_padded = ends_with(text, "=") && strlen(text) % 4 == 0 && strlen(text) >= 12;
    if ((is_padded || looks_random(text)) && made_of(text, LOWER UPPER DIGITS "+/=_-."))
        return false;
    if (strchr("+,;:.)]^=", *text) || CONTAINS(text, "[a-z", "[0-9", "required|", "|min:"))
        return true;
    if (looks_random(text) && strpbrk(text, DIGITS))
        return false;
    return strchr("=:()]", text[strlen(text) - 1]) || CONTAINS(text, "\\", "(?", "</") ||
           (strchr("#@&-", *text) && made_of(text + 1, LOWER UPPER "_-")) ||
           (strchr(text, '{') && strchr(text, '}'));
}

static bool is_version(const char *text) {
    text += strspn(text, "~<>=v");
    size_t major = strspn(text, DIGITS);
    return major && text[major] == '.' && text[major + 1] && strchr(DIGITS "x*", text[major + 1]) &&
           !looks_random(text);
}

static bool is_no_secret(const char *value) {
    return strlen(value) < 4 || is_placeholder(value) || is_hash(value) || is_place(value) ||
           is_code(value) || is_version(value) ||
           among(value, " true false null none undefined required optional string text hidden empty unset "
                        "enabled disabled auto default always never prompt inherit write read basic bearer "
                        "include omit value unknown invalid missing error boolean number ignore varchar ");
}

Secrecy password_secrecy(const char *value) {
    if (is_no_secret(value) || made_of(value, UPPER "_") || strchr(value, ' ') ||
        among(value, " password pass passwd mypassword secret token pword "))
        return SECRECY_NONE;
    return looks_random(value) ? SECRECY_RANDOM : SECRECY_LIKELY;
}

static Role key_role(const char *qualifier) {
    if (among(qualifier, " secret signing jwt hmac encryption encrypt aes crypto cipher "))
        return ROLE_SECRET;
    return among(qualifier, " api access private master auth app client account service license subscription "
                            "admin shared consumer session ")
               ? ROLE_KEY
               : ROLE_NONE;
}

static Role role_of(const char *name) {
    Words words = words_of(name);
    while (words.count > 1 &&
           among(words.items[words.count - 1], " value str string bytes hex base b plain prod "
                                               "production dev staging live default "))
        words.count--;
    if (!words.count || any_among(&words, " public publishable hashed encrypted csrf xsrf page next cancel "
                                          "continuation label msg message err error field param column attr "
                                          "hint existing invalid fake dummy example sample "))
        return ROLE_NONE;
    const char *last = words.items[words.count - 1],
               *before = words.count > 1 ? last - sizeof words.items[0] : "";
    if (ends_with(last, "password") || ends_with(last, "passwd") || among(last, " pwd dbpass dbpwd "))
        return among(before, " forgot reset change show hide confirm enter is has no type ") ? ROLE_VAGUE
                                                                                             : ROLE_PASSWORD;
    if (equal(last, "pass"))
        return among(before, " db database admin root user mysql redis smtp mail email ftp auth ")
                   ? ROLE_PASSWORD
                   : ROLE_KEY;
    if (ends_with(last, "secret") || among(last, " passphrase secretkey "))
        return ROLE_SECRET;
    if (among(last, " apikey accesskey privatekey appkey authtoken accesstoken apitoken ") ||
        (equal(last, "token") && among(before, " api auth access bearer bot secret admin refresh ")))
        return ROLE_KEY;
    return equal(last, "key")                              ? key_role(before)
           : among(last, " token credential credentials ") ? ROLE_VAGUE
                                                           : ROLE_NONE;
}

/* As in RESET_PASSWORD = "reset-password". */
static bool repeats_name(const char *name, const Words *value) {
    for (size_t i = 0; i < value->count; i++)
        if (!strcasestr(name, value->items[i]))
            return false;
    return true;
}

/* For a value of letters and separators, which is more often a label or an identifier. */
static Secrecy wordy_secrecy(const char *name, Role role, const char *value) {
    Words words = words_of(value);
    if (role < ROLE_SECRET || made_of(value, UPPER DIGITS "_") || strchr(value, '.'))
        return SECRECY_NONE;
    if (repeats_name(name, &words))
        return made_of(value, LOWER) && strcasecmp(name, value) != 0 ? SECRECY_POSSIBLE : SECRECY_NONE;
    if (strchr(value, ' '))
        return role == ROLE_SECRET && made_of(value, LOWER " ") && !CONTAINS(value, "secret", "key", "pass")
                   ? SECRECY_POSSIBLE
                   : SECRECY_NONE;
    if (made_of(value, LOWER))
        return strlen(value) > 4 || equal(value, "root") ? SECRECY_LIKELY : SECRECY_POSSIBLE;
    if (any_among(&words, " super my very top insecure ") &&
        CONTAINS(value, "secret", "secure", "pass", "key"))
        return SECRECY_LIKELY;
    bool is_label = words.count == 1 || (role == ROLE_PASSWORD && CONTAINS(value, "pass", "pwd"));
    return is_label ? SECRECY_NONE : SECRECY_POSSIBLE;
}

/* Words with at most one digit among them, as in auth_token_v2. */
static bool is_wordy(const char *text) {
    const char *digit = strpbrk(text, DIGITS), *separator = strpbrk(text, "_-");
    if (!digit)
        return made_of(text, LOWER UPPER "_-. ");
    return made_of(text, LOWER UPPER DIGITS "_-") && !strpbrk(digit + 1, DIGITS) && separator &&
           strpbrk(separator + 1, "_-") && !looks_random(text);
}

static bool is_ascii(const char *text) {
    while (*text && (uint8_t)*text < 0x80)
        text++;
    return !*text;
}

Secrecy named_secrecy(const char *name, const char *value) {
    Role role = role_of(name);
    if (!role || is_no_secret(value))
        return SECRECY_NONE;
    /* The public address of a token on a blockchain. */
    if (role == ROLE_VAGUE && starts_with(value, "0x") && strlen(value) == 42)
        return SECRECY_NONE;
    /* As in "signingKey": "signingKey256" */
    if (words_of(name).count > 1 && starts_with(value, name))
        return SECRECY_NONE;
    if (looks_random(value))
        return SECRECY_RANDOM;
    if (is_wordy(value))
        return wordy_secrecy(name, role, value);
    bool has_digit = strpbrk(value, DIGITS),
         is_constant = strchr(value, '_') && made_of(value, UPPER DIGITS "_");
    if (strpbrk(value, " \t") || is_constant || (!has_digit && !is_ascii(value)))
        return SECRECY_NONE;
    if (role >= ROLE_SECRET)
        return has_digit || strpbrk(value, "!@#$%&*=") ? SECRECY_LIKELY : SECRECY_NONE;
    if (!has_digit || strlen(value) < (role == ROLE_KEY ? 6 : 16))
        return SECRECY_NONE;
    return role == ROLE_KEY && strlen(value) >= 12 ? SECRECY_LIKELY : SECRECY_POSSIBLE;
}
