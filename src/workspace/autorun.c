/* Files that run code without anybody's starting them. */
#include <sys/stat.h>

#include "workspace/apply.h"
#include "workspace/glob.h"

static const char *reason_for(const char *path) {
    static const struct {
        const char *reason, *patterns;
    } kinds[] = {
        {"CI runs it", ".github/workflows/** .github/actions/** action.yml action.yaml .gitlab-ci.yml "
                       ".gitlab/ci/** .circleci/** Jenkinsfile "
                       "azure-pipelines.yml .travis.yml bitbucket-pipelines.yml .buildkite/** .drone.yml "
                       ".woodpecker* .woodpecker/** .gitea/workflows/** .forgejo/workflows/**"},
        {"an editor or an agent may run what it names",
         ".vscode/*.json *.code-workspace .idea/** .devcontainer/** .devcontainer.json .zed/** .exrc "
         ".nvim.lua .dir-locals.el "
         ".claude/** .cursor/** .codex/** .gemini/** .mcp.json"},
        {"a shell may run it on entering its folder", ".envrc .mise.toml mise.toml"},
        {"git may run what it names", ".husky/** .githooks/** .pre-commit-config.yaml lefthook.yml "
                                      ".lefthook.yml .gitmodules .gitattributes"},
        {"an install or a build may run it",
         "package.json .npmrc .yarnrc.yml .yarn/** .pnpmfile.cjs binding.gyp setup.py setup.cfg "
         "pyproject.toml build.rs "
         ".cargo/config* *.gradle *.gradle.kts gradlew mvnw .mvn/** pom.xml *.gemspec Gemfile"},
        {"Python may load it unasked", "*.pth sitecustomize.py usercustomize.py conftest.py"},
        {"it changes what later scans report", ".cordon/**"},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        AUTO_FREE char *patterns = string_copy(kinds[i].patterns);
        for (char *rest = patterns; rest;) {
            AUTO_FREE char *anywhere = string_format("**/%s", strsep(&rest, " "));
            if (glob_matches(anywhere, path))
                return kinds[i].reason;
        }
    }
    return NULL;
}

/* A link may stand for a whole folder of them. */
const char *runs_by_itself(const LedgerEntry *entry) {
    static const char *const endings[] = {"", "/config.json", "/workflows/any"};
    const char *reason = NULL;
    for (size_t i = 0;
         entry->after.mode && !reason && i < (S_ISLNK(entry->after.mode) ? COUNT_OF(endings) : 1); i++) {
        AUTO_FREE char *path = string_format("%s%s", entry->path, endings[i]);
        reason = reason_for(path);
    }
    return reason;
}
