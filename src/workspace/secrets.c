#include "workspace/secrets.h"

#include <fnmatch.h>
#include <unistd.h>

#include "base/file.h"

static const char *const secret_folders[] = {".ssh", ".aws", ".azure", ".gnupg", ".kube", ".password-store",
                                             NULL};

static const char *const secret_files[] = {".env",
                                           ".env[._-]*",
                                           "*.env",
                                           ".envrc",
                                           ".dev.vars",
                                           "[._]netrc",
                                           ".npmrc",
                                           ".pypirc",
                                           ".pgpass",
                                           ".my.cnf",
                                           ".s3cfg",
                                           ".boto",
                                           ".htpasswd",
                                           ".dockercfg",
                                           ".vault-token",
                                           "credentials",
                                           "kubeconfig",
                                           ".git-credentials",
                                           "id_rsa",
                                           "id_dsa",
                                           "id_ecdsa",
                                           "id_ed25519",
                                           "id_*_sk",
                                           "master.key",
                                           "*.p12",
                                           "*.pfx",
                                           "*.jks",
                                           "*.keystore",
                                           "*.kdbx",
                                           "*.ppk",
                                           "*.tfstate",
                                           "*.tfstate.*",
                                           "*.tfvars",
                                           ".secrets",
                                           "secrets.json",
                                           "secrets.toml",
                                           "secrets.yml",
                                           "secrets.yaml",
                                           ".*sh_history",
                                           "*credentials.json",
                                           "credentials.toml",
                                           "client_secret*.json",
                                           NULL};

static const char *const samples[] = {
    "*[._-]example", "*[._-]sample", "*[._-]template", "*.dist", "example.*", "sample.*", NULL};

/* These names are as often public certificates, so the content decides. */
static const char *const maybe_keys[] = {
    "*.pem", "*.key", "*_rsa", "*_ed25519", "*.asc", "*service*account*.json", NULL};

static bool matches_any(const char *const *patterns, const char *name) {
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static bool holds_private_key(int folder, const char *name) {
    static char start[64 * KIB];
    AUTO_CLOSE int fd = open_beneath(folder, name, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    ssize_t length = fd < 0 ? -1 : read(fd, start, sizeof start);
    return length > 0 && memmem(start, (size_t)length, "PRIVATE KEY", strlen("PRIVATE KEY"));
}

/* Its configuration may hold the token of a remote. No link is followed, or an upload could ask which of the
 * host's files exist. */
static bool is_bare_repository(int folder, const char *name) {
    AUTO_FREE char *head = path_join(name, "HEAD");
    AUTO_FREE char *config = path_join(name, "config");
    struct stat status;
    return fstatat(folder, head, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           fstatat(folder, config, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool is_secret_place(const char *path) {
    static const char *const places[] = {"/.docker/config.json", "/.config/gh/hosts.yml", "/.config/gcloud",
                                         "/.codex/auth.json"};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (ends_with(path, places[i]))
            return true;
    return false;
}

bool looks_secret(int folder, const char *path, mode_t mode) {
    const char *name = path_name(path);
    if (!S_ISLNK(mode) && is_secret_place(path))
        return true;
    if (S_ISDIR(mode))
        return (*name == '.' && matches_any(secret_folders, name)) || is_bare_repository(folder, name);
    return S_ISREG(mode) && ((matches_any(secret_files, name) && !matches_any(samples, name)) ||
                             (matches_any(maybe_keys, name) && holds_private_key(folder, name)));
}
