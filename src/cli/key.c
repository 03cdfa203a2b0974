#include <stdio.h>

#include "cli/options.h"
#include "trust/keys.h"

static int print_keys(const PublicKey *keys, size_t count) {
    AUTO_BUFFER Buffer pem = {0};
    for (size_t i = 0; i < count; i++)
        put_public_key(&pem, &keys[i]);
    fputs(buffer_text(&pem), stdout);
    return 0;
}

static int show(int count, char **arguments) {
    static const struct option known[] = {
        {"all", no_argument, NULL, 'a'}, {"policy", required_argument, NULL, 'p'}, HELP_OPTION, {0}};
    AUTO_POLICY Policy policy = {0};
    AUTO_STATE State state = {0};
    AUTO_KEYRING Keyring keyring = {0};
    AUTO_SIGNING_KEY SigningKey key = {0};
    bool all = false;
    int option = policy_start(&policy);
    while (option >= 0 && (option = next_option(count, arguments, "", known)) > 0) {
        all |= option == 'a';
        option = option == 'p' ? policy_read(&policy, optarg) : option;
    }
    if (option < 0 || expect_words(count, arguments, 0, 0, NULL) < 0 || state_open(&state) < 0)
        return -1;
    AUTO_CLOSE int fd = signing_key_open(&state, all ? "auto" : policy.key_file);
    if (fd < 0 || (all ? keyring_add_own(&keyring, &state) : signing_key_read(fd, &key)) < 0)
        return -1;
    return all ? print_keys(keyring.keys, keyring.count) : print_keys(&key.public, 1);
}

static int rotate(int count, char **arguments) {
    AUTO_STATE State state = {0};
    PublicKey fresh;
    if (next_option(count, arguments, "", no_options) < 0 || expect_words(count, arguments, 0, 0, NULL) < 0 ||
        state_open(&state) < 0 || signing_key_rotate(&state, &fresh) < 0)
        return -1;
    notify("new sandboxes sign with %s; older bundles still verify here", public_key_id(&fresh).digits);
    return print_keys(&fresh, 1);
}

static int key(int count, char **arguments) {
    const Verb *const verbs[] = {
        &(Verb){"show", show, "Print the public key as PEM; with --all, this host's earlier ones too",
                "[--all | --policy FILE]"},
        &(Verb){"rotate", rotate, "Replace this host's key, and print the new one", ""}, NULL};
    return run_subcommand(verbs, count, arguments);
}

const Verb verb_key = {"key", key, "Show and replace the key that signs bundles", NULL};
