/* When a step is taken, and what it says of who else could have made its changes. A command's client gets its
 * answer only after the step, so a command that follows cannot get into it. One step is taken at a time. */
#include <unistd.h>

#include "base/error.h"
#include "sandbox/supervisor/step_chain.h"
#include "trust/steps.h"

/* From the command's end, so it bounds the wait behind other steps too. */
#define STEP_PATIENCE_MS 120000
/* More than can run at once. */
#define SUSPECTS_LIMIT 1024

/* A command that has run since the files were last known. */
typedef struct Suspect {
    uint32_t id;
    enum { SUSPECT_RUNS, SUSPECT_WAITS, SUSPECT_ENDED } state;
    bool covered;    /* it had ended when the latest survey began */
    json_t *command; /* until it has ended */
    Execution *execution;
    Deadline deadline;
} Suspect;

struct Steps {
    StepChain chain;
    Suspect *suspects; /* in the order of their starts */
    size_t suspect_count;
    uint64_t suspects_omitted;
    bool copied, background; /* since the files were last known */
    bool strays;             /* as the latest command left them */
    uint32_t latest;         /* that command */
    bool stale;              /* a step has failed, so the guest's watches prove nothing */

    uint32_t current; /* the command whose step is being taken, or 0 */
    Worker surveyor;
    int memo, new_memo, ledger;
    struct event *surveyed;
};

int steps_begin(Supervisor *supervisor) {
    Steps *steps = supervisor->steps = allocate(sizeof *steps);
    steps->memo = steps->new_memo = steps->ledger = -1;
    steps->chain.file = open_beneath(supervisor->folder.fd, STEPS_FILE, O_RDWR | O_CREAT | O_APPEND, 0600);
    return steps->chain.file < 0 ? -1 : 0;
}

static Suspect *find_suspect(const Steps *steps, uint32_t id) {
    for (size_t i = steps->suspect_count; i-- > 0;)
        if (steps->suspects[i].id == id)
            return &steps->suspects[i];
    return NULL;
}

/* Returns how many it forgot, the oldest first. */
static size_t forget_ended(Steps *steps, bool only_covered, size_t most) {
    size_t kept = 0, count = steps->suspect_count;
    for (size_t i = 0; i < count; i++) {
        const Suspect *suspect = &steps->suspects[i];
        if (suspect->state != SUSPECT_ENDED || (only_covered && !suspect->covered) || i - kept == most)
            steps->suspects[kept++] = *suspect;
    }
    steps->suspect_count = kept;
    return count - kept;
}

void steps_command_started(Supervisor *supervisor, uint32_t id, const Strings *arguments) {
    Steps *steps = supervisor->steps;
    if (!steps)
        return;
    if (steps->suspect_count == SUSPECTS_LIMIT)
        steps->suspects_omitted += forget_ended(steps, false, 1);
    steps->suspects = reallocate(steps->suspects, steps->suspect_count + 1, sizeof(Suspect));
    steps->suspects[steps->suspect_count++] = (Suspect){
        .id = id, .command = json_pack("{sI so}", "id", (json_int_t)id, "arguments", json_texts(arguments))};
}

/* For the closing step, `subject` is NULL. The guest is not asked then, so what it has not said is unknown.
 */
static json_t *meanwhile_of(const Steps *steps, const Suspect *subject) {
    json_t *others = json_array(), *otherwise = subject ? json_false() : json_null();
    for (size_t i = 0; i < steps->suspect_count; i++)
        if (&steps->suspects[i] != subject)
            json_array_append_new(others, json_integer(steps->suspects[i].id));
    bool background = steps->background || (steps->strays && (!subject || subject->id != steps->latest));
    return json_pack("{so sI so so}", "commands", others, "commands_omitted",
                     (json_int_t)steps->suspects_omitted, "copied_in",
                     steps->copied ? json_true() : otherwise, "background",
                     background ? json_true() : otherwise);
}

static void release(Suspect *suspect, uint32_t step) {
    suspect->state = SUSPECT_ENDED;
    json_decref(TAKE(suspect->command));
    execution_conclude(TAKE(suspect->execution), step);
}

/* Because of the recorded failure, which stays recorded. */
static void leave_gap(Supervisor *supervisor, Suspect *suspect) {
    Steps *steps = supervisor->steps;
    KEEP_FAILURE;
    AUTO_JSON json_t *meanwhile = meanwhile_of(steps, suspect);
    steps->stale = true;
    release(suspect,
            step_chain_add_gap(supervisor, &steps->chain, &(StepOrigin){suspect->command, meanwhile}));
}

static void stop_surveying(Steps *steps) {
    unwatch(&steps->surveyed);
    worker_stop(&steps->surveyor);
    close_fd(&steps->new_memo);
    close_fd(&steps->ledger);
    steps->current = 0;
}

/* The one that has waited longest. */
static Suspect *next_waiting(const Steps *steps) {
    Suspect *next = NULL;
    for (size_t i = 0; i < steps->suspect_count; i++)
        if (steps->suspects[i].state == SUSPECT_WAITS &&
            (!next || steps->suspects[i].deadline < next->deadline))
            next = &steps->suspects[i];
    return next;
}

static int take_survey(Supervisor *supervisor, Suspect *suspect) {
    Steps *steps = supervisor->steps;
    AUTO_MESSAGE Message reply = {0};
    AUTO_COLLECTION Collection collection = {0};
    AUTO_LEDGER Ledger now = {0};
    if (worker_finish(&steps->surveyor, &reply, deadline_in(1000)) < 0)
        return -1;
    get_collection(&reply.body, &collection);
    steps->copied |= get_u8(&reply.body) != 0;
    if (reader_end(&reply.body, "reply from the worker") < 0 ||
        attest_read_ledger(steps->ledger, STEPS_LIMIT, &now) < 0)
        return -1;
    close_fd(&steps->memo);
    steps->memo = take_fd(&steps->new_memo);
    AUTO_JSON json_t *meanwhile = meanwhile_of(steps, suspect);
    uint32_t step = step_chain_add(supervisor, &steps->chain, &(StepOrigin){suspect->command, meanwhile},
                                   &now, &collection);
    release(suspect, step);
    if ((steps->stale = step & STEP_GAP))
        return 0;
    /* What a later command has reported may be about changes that this survey came too early for. */
    if (suspect->id == steps->latest && !next_waiting(steps))
        steps->copied = steps->background = false;
    steps->suspects_omitted = 0;
    forget_ended(steps, true, SIZE_MAX);
    return 0;
}

static void take_next(Supervisor *supervisor);

static void on_surveyed(int fd, short events, void *context) {
    Supervisor *supervisor = context;
    Suspect *suspect = find_suspect(supervisor->steps, supervisor->steps->current);
    if ((events & EV_READ ? take_survey(supervisor, suspect) : fail("the guest took too long")) < 0)
        leave_gap(supervisor, suspect);
    stop_surveying(supervisor->steps);
    take_next(supervisor);
}

static int start_survey(Supervisor *supervisor, const Suspect *suspect) {
    Steps *steps = supervisor->steps;
    AUTO_BUFFER Buffer body = {0};
    int64_t patience_ms = suspect->deadline - monotonic_ms();
    if (steps->chain.full)
        return fail("the steps have reached their limit");
    if (patience_ms <= 0)
        return fail("the steps before it took too long");
    if ((steps->memo < 0 && (steps->memo = make_unnamed_file(supervisor->folder.fd, 0)) < 0) ||
        (steps->new_memo = make_unnamed_file(supervisor->folder.fd, 0)) < 0 ||
        (steps->ledger = make_unnamed_file(supervisor->folder.fd, 0)) < 0)
        return -1;
    AUTO_CLOSE int files = guest_open_files(supervisor, RIGHTS_INIT);
    put_collect_order(&body, &supervisor->binding.collect);
    put_u8(&body, !steps->stale);
    if (files < 0 || worker_start(&steps->surveyor, WORKSPACE_WORKER, WORKSPACE_SURVEY, &body,
                                  FDS(files, supervisor->workspace, supervisor->scope, steps->memo,
                                      steps->new_memo, steps->ledger)) < 0)
        return -1;
    for (size_t i = 0; i < steps->suspect_count; i++)
        steps->suspects[i].covered = steps->suspects[i].state != SUSPECT_RUNS;
    steps->current = suspect->id;
    steps->surveyed = watch(supervisor, steps->surveyor.socket, EV_READ, on_surveyed, supervisor);
    start_timer(steps->surveyed, (uint64_t)patience_ms);
    return 0;
}

static void take_next(Supervisor *supervisor) {
    Steps *steps = supervisor->steps;
    for (Suspect *suspect; !steps->current && (suspect = next_waiting(steps));)
        if (start_survey(supervisor, suspect) < 0) {
            leave_gap(supervisor, suspect);
            stop_surveying(steps);
        }
}

void steps_command_ended(Supervisor *supervisor, Execution *execution, const Exit *ending) {
    Steps *steps = supervisor->steps;
    Suspect *suspect = steps ? find_suspect(steps, ending->command) : NULL;
    if (!suspect) {
        execution_conclude(execution, 0);
        return;
    }
    suspect->execution = execution;
    steps->latest = suspect->id;
    steps->copied |= (ending->stirs & STIR_COPIED) != 0;
    steps->background |= steps->strays;
    steps->strays = ending->stirs & STIR_STRAYS;
    if (supervisor->phase != PHASE_RUNNING) {
        release(suspect, 0);
    } else if (ending->stirs & STIR_CHANGED || steps->stale) {
        exit_to_json(ending, suspect->command);
        suspect->state = SUSPECT_WAITS;
        suspect->deadline = deadline_in(STEP_PATIENCE_MS);
        take_next(supervisor);
    } else {
        release(suspect, 0);
        /* The step that is being taken may have this command's changes. */
        if (!steps->current) {
            steps->copied = steps->background = false;
            forget_ended(steps, false, SIZE_MAX);
        }
    }
}

void steps_change_ended(Supervisor *supervisor, Execution *execution, const Exit *ending) {
    Exit stirred = *ending;
    /* A service that was cut off may still be at work. */
    bool strays = ending->status == CHANGE_BROKE_OFF || (supervisor->steps && supervisor->steps->strays);
    stirred.stirs = STIR_CHANGED | (strays ? STIR_STRAYS : 0);
    steps_command_ended(supervisor, execution, &stirred);
}

void steps_interrupt(Supervisor *supervisor, const char *why) {
    if (!supervisor->steps)
        return;
    KEEP_FAILURE;
    stop_surveying(supervisor->steps);
    fail("%s", why);
    for (Suspect *suspect; (suspect = next_waiting(supervisor->steps));)
        leave_gap(supervisor, suspect);
}

void steps_close(Supervisor *supervisor, const Collection *collection) {
    Steps *steps = supervisor->steps;
    AUTO_LEDGER Ledger now = {0};
    if (!steps || !collection)
        return;
    AUTO_JSON json_t *meanwhile = meanwhile_of(steps, NULL);
    if (attest_read_ledger(supervisor->ledger, GIB, &now) < 0)
        step_chain_add_gap(supervisor, &steps->chain, &(StepOrigin){NULL, meanwhile});
    else
        step_chain_add(supervisor, &steps->chain, &(StepOrigin){NULL, meanwhile}, &now, collection);
}

int steps_copy(const Supervisor *supervisor, mode_t mode) {
    const Steps *steps = supervisor->steps;
    return steps && steps->chain.count ? copy_whole(steps->chain.file, supervisor->bundle, STEPS_FILE, mode)
                                       : 0;
}

json_t *steps_summary(const Supervisor *supervisor) {
    if (!supervisor->steps)
        return json_null();
    const StepChain *chain = &supervisor->steps->chain;
    return json_pack("{sI ss? sI sI}", "count", (json_int_t)chain->count, "last",
                     chain->count ? chain->last.digits : NULL, "gaps", (json_int_t)chain->gaps, "omitted",
                     (json_int_t)chain->omitted);
}
