#include "sandbox/idle_talks.h"

#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "sandbox/records.h"
#include "taint/conversation.h"

#define DAY_SECONDS 86400

static bool has_sandbox(const json_t *records, const char *name) {
    for (size_t i = 0; i < json_array_size(records); i++)
        if (equal(json_get_text(json_array_get(records, i), "name"), name))
            return true;
    return false;
}

static int prune(int area, const char *name, bool is_old) {
    AUTO_STRINGS Strings files = {0};
    AUTO_CLOSE int folder = open_beneath(area, name, O_RDONLY | O_DIRECTORY, 0);
    if (folder < 0 || list_folder(folder, &files) < 0)
        return -1;
    for (size_t i = 0; i < files.count; i++)
        if (ends_with(files.items[i], ".erofs"))
            unlinkat(folder, files.items[i], 0);
    return is_old ? conversation_forget(folder, "what the agent had read was removed by retention") : 0;
}

int idle_talks_prune(const State *state, uint64_t age_ms) {
    AUTO_STRINGS Strings names = {0};
    AUTO_CLOSE int area = open_folder(state->fd, AREA_CONVERSATIONS);
    if (area < 0)
        return errno == ENOENT ? 0 : -1;
    AUTO_JSON json_t *records = list_folder(area, &names) < 0 ? NULL : records_list(state);
    for (size_t i = 0; records && i < names.count; i++) {
        AUTO_FREE char *journal = path_join(names.items[i], CONVERSATION_JOURNAL);
        struct stat status;
        time_t idle = fstatat(area, journal, &status, 0) < 0 ? 0 : time(NULL) - status.st_mtime;
        if (idle >= DAY_SECONDS && !has_sandbox(records, names.items[i]) &&
            prune(area, names.items[i], age_ms && (uint64_t)idle > age_ms / 1000) < 0)
            return -1;
    }
    return records ? 0 : -1;
}
