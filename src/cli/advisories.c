#include "scan/dependencies/advisories.h"

#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "alerts/outbox.h"
#include "base/worker.h"
#include "cli/cli.h"
#include "scan/dependencies/ecosystem.h"
#include "scan/dependencies/jobs.h"

#define OSV_EXPORTS "https://osv-vulnerabilities.storage.googleapis.com"
#define DRAFT_NAME "draft"

/* Locked, so that of two imports at once neither loses what the other brought. */
static int open_area(void) {
    AUTO_STATE State state = {0};
    AUTO_CLOSE int area = state_open(&state) < 0 ? -1 : state_area(&state, AREA_ADVISORIES);
    return area < 0 || lock_fd(area, LOCK_EX) < 0 ? -1 : take_fd(&area);
}

static void tell_coverage(Reader *reply) {
    for (Ecosystem ecosystem = 0; ecosystem < ECOSYSTEMS; ecosystem++) {
        unsigned long long records = get_u64(reply), time = get_u64(reply);
        if (records)
            notify("%s: %llu record%s, as of %.10s", ecosystem_name(ecosystem), records,
                   records == 1 ? "" : "s", time ? format_time(time).text : "no date");
        else
            notify("%s: no records", ecosystem_name(ecosystem));
    }
}

/* The new file has no name until it is whole. */
static int replace_database(int area, uint32_t job, const Buffer *request, const Fds *inputs) {
    AUTO_MESSAGE Message reply = {0};
    AUTO_CLOSE int fd = make_unnamed_file(area, 0);
    Fds fds = *FDS(fd, area);
    for (size_t i = 0; i < inputs->count; i++)
        fds.items[fds.count++] = inputs->items[i];
    if (fd < 0 || worker_run(ADVISORIES_WORKER, job, request, &fds, &reply) < 0)
        return -1;
    unlinkat(area, DRAFT_NAME, 0);
    if (fsync(fd) < 0 || linkat(AT_FDCWD, fd_path(fd).text, area, DRAFT_NAME, AT_SYMLINK_FOLLOW) < 0 ||
        renameat(area, DRAFT_NAME, area, ADVISORIES_FILE) < 0 || fsync(area) < 0)
        return fail_errno("cannot save the advisory database");
    tell_coverage(&reply.body);
    return 0;
}

static void close_all(Fds *fds) {
    while (fds->count)
        close_fd(&fds->items[--fds->count]);
}

static int update_from(const char *address) {
    AUTO_STRINGS Strings environment = {0};
    AUTO_BUFFER Buffer download = {0};
    AUTO_BUFFER Buffer request = {0};
    CLEANUP(close_all) Fds exports = {0};
    AUTO_CLOSE int area = open_area();
    while (exports.count < ECOSYSTEMS)
        if (area < 0 || (exports.items[exports.count++] = make_unnamed_file(area, 0)) < 0)
            return -1;
    alert_environment(&environment);
    put_string(&download, address);
    put_strings(&download, &environment);
    put_u64(&request, realtime_ms());
    if (worker_run(ADVISORIES_WORKER, ADVISORIES_DOWNLOAD, &download, &exports, NULL) < 0)
        return -1;
    return replace_database(area, ADVISORIES_UPDATE, &request, &exports);
}

static int update(int count, char **arguments) {
    static const struct option known[] = {{"from", required_argument, NULL, 'f'}, HELP_OPTION, {0}};
    const char *address = OSV_EXPORTS;
    int option;
    while ((option = next_option(count, arguments, "", known)) > 0)
        address = optarg;
    return option < 0 || expect_words(count, arguments, 0, 0, NULL) < 0 ? -1 : update_from(address);
}

static int import(int count, char **arguments) {
    AUTO_BUFFER Buffer request = {0};
    if (next_option(count, arguments, "", no_options) < 0 ||
        expect_words(count, arguments, 1, count, "a folder or a zip archive") < 0)
        return -1;
    put_strings(&request, &(Strings){arguments + optind, (size_t)(count - optind)});
    AUTO_CLOSE int here = open_folder(AT_FDCWD, ".");
    AUTO_CLOSE int area = here < 0 ? -1 : open_area();
    return area < 0 ? -1 : replace_database(area, ADVISORIES_IMPORT, &request, FDS(here));
}

static int advisories(int count, char **arguments) {
    const Verb *const verbs[] = {
        &(Verb){"update", update, "Download OSV's records for npm, PyPI, crates and Go", "[--from URL]"},
        &(Verb){"import", import, "Replace the ecosystems that these OSV records cover", "FOLDER|ZIP..."},
        NULL};
    return run_subcommand(verbs, count, arguments);
}

const Verb verb_advisories = {"advisories", advisories, "Keep the database of vulnerable packages", NULL};
