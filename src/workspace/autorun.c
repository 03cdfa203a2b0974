/* Files that run code without anybody's starting them. */
#include "workspace/apply.h"
#include "workspace/glob.h"

const char *runs_by_itself(const char *path) {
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
