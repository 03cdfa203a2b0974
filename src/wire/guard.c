#include "wire/guard.h"

#define WORD_MAX 48
#define LAST_TIME_MS UINT64_C(253402300799999) /* the end of the year 9999 */

const char *const guard_action_names[] = {"log", "refuse", "quarantine", NULL};

const char *guard_rule_name(GuardRule rule) {
    static const char *const names[RULE_COUNT] = {
        "none",        "mounts", "network", "certificates", "kernel",   "raw_access", "init",
        "credentials", "hosts",  "paths",   "namespaces",   "syscalls", "manual"};
    return names[rule];
}

GuardRule guard_rule_of_call(const char *name) {
    static const struct {
        GuardRule rule;
        const char *names;
    } table[] = {
        {RULE_MOUNTS, " mount umount umount2 fsopen fsconfig fsmount fspick move_mount open_tree "
                      "mount_setattr pivot_root "},
        {RULE_KERNEL, " init_module finit_module delete_module bpf kexec_load kexec_file_load "},
        {RULE_RAW_ACCESS, " iopl ioperm swapon "},
        {RULE_INIT, " reboot "},
    };
    AUTO_FREE char *word = string_format(" %s ", name);
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (strstr(table[i].names, word))
            return table[i].rule;
    return RULE_NONE;
}

void guard_order_free(GuardOrder *order) {
    strings_free(&order->watched);
    strings_free(&order->allowed_calls);
    strings_free(&order->denied_calls);
}

void put_guard_order(Buffer *buffer, const GuardOrder *order) {
    buffer_append(buffer, order->actions, sizeof order->actions);
    put_u8(buffer, order->strict);
    put_strings(buffer, &order->watched);
    put_strings(buffer, &order->allowed_calls);
    put_strings(buffer, &order->denied_calls);
}

void get_guard_order(Reader *reader, GuardOrder *order) {
    for (size_t i = 0; i < RULE_COUNT; i++)
        reader->failed |= (order->actions[i] = get_u8(reader)) >= ACTION_COUNT;
    order->strict = get_u8(reader);
    get_strings(reader, &order->watched);
    get_strings(reader, &order->allowed_calls);
    get_strings(reader, &order->denied_calls);
}

void put_guard_event(Buffer *buffer, const GuardEvent *event) {
    buffer_append(buffer,
                  (uint8_t[]){(uint8_t)event->kind, (uint8_t)event->rule, (uint8_t)event->action, event->cut},
                  4);
    put_u32(buffer, event->pid);
    put_u32(buffer, event->parent);
    put_u32(buffer, event->user);
    put_u32(buffer, event->number);
    put_u64(buffer, event->time_ms);
    put_string(buffer, event->name);
    put_string(buffer, event->call);
    put_blob(buffer, event->texts.next, event->texts.left);
}

void get_guard_event(Reader *reader, GuardEvent *event) {
    event->kind = get_u8(reader);
    event->rule = get_u8(reader);
    event->action = get_u8(reader);
    event->cut = get_u8(reader);
    event->pid = get_u32(reader);
    event->parent = get_u32(reader);
    event->user = get_u32(reader);
    event->number = get_u32(reader);
    event->time_ms = get_u64(reader);
    event->name = get_string(reader);
    event->call = get_string(reader);
    Reader texts = event->texts = get_blob(reader);
    reader->failed |=
        event->kind >= GUARD_KINDS || event->rule >= RULE_COUNT || event->action >= ACTION_COUNT ||
        (event->kind == GUARD_SKIPPED && event->parent >= GUARD_BUDGETED) || event->time_ms > LAST_TIME_MS ||
        strlen(event->name) > WORD_MAX || strlen(event->call) > WORD_MAX || texts.left > GUARD_TEXT_MAX ||
        (texts.left && texts.next[texts.left - 1]);
}
