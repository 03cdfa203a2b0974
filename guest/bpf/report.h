/* For guard.bpf.c: making records and handing them to PID 1. */
#pragma once

#include "guest/bpf/guard.h"
#include "guest/bpf/kernel.h"

#define DEEPEST_PATH 2048

struct state state;

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, RING_SIZE);
} telemetry SEC(".maps");

/* Only the first trap goes here, so there is always room for it. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 14);
} traps SEC(".maps");

/* The kernel is not preempted, and no program here runs in an interrupt, so one for each processor is enough.
 */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct record);
} drafts SEC(".maps");

static __always_inline int in_workload(void) {
    return bpf_get_current_ancestor_cgroup_id(1) == state.workload;
}

/* NULL if there is to be no record. */
static __noinline struct record *begin(__u32 kind, __u32 action) {
    __u32 first = 0;
    struct record *record = bpf_map_lookup_elem(&drafts, &first);
    if (!record || kind >= GUARD_BUDGETED || state.tripped)
        return 0;
    if (action == ACTION_QUARANTINE) {
        if (__sync_lock_test_and_set(&state.tripped, 1))
            return 0;
    } else if (state.budget[kind] > 0) {
        __sync_fetch_and_add(&state.budget[kind], -1);
    } else {
        __sync_fetch_and_add(&state.skipped[kind], 1);
        return 0;
    }
    struct task_struct *task = bpf_get_current_task_btf();
    record->kind = kind;
    record->action = action;
    record->call = record->cut = record->rules = record->length = record->number = 0;
    record->pid = task->tgid;
    record->parent = BPF_CORE_READ(task, real_parent, tgid);
    record->user = bpf_get_current_uid_gid();
    record->time = bpf_ktime_get_ns();
    bpf_get_current_comm(record->name, sizeof record->name);
    return record;
}

struct walk {
    struct record *record;
    struct dentry *dentry;
    struct mount *mount;
};

static long add_name(__u32 round, struct walk *walk) {
    struct dentry *dentry = walk->dentry, *parent = BPF_CORE_READ(dentry, d_parent);
    struct mount *mount = walk->mount;
    if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
        walk->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
        walk->mount = BPF_CORE_READ(mount, mnt_parent);
        return walk->mount == mount;
    }
    __u32 length = walk->record->length;
    if (dentry == parent || (walk->record->cut |= length >= TEXT_ROOM - 257))
        return 1;
    long size = bpf_probe_read_kernel_str(walk->record->text + (length & (TEXT_ROOM - 1)), 256,
                                          BPF_CORE_READ(dentry, d_name.name));
    walk->record->length = length + (size > 0 ? size : 0);
    walk->dentry = parent;
    return 0;
}

static __noinline void add_path(struct record *record, struct vfsmount *mount, struct dentry *dentry) {
    struct mount *outer = 0;
    __u64 address;
    bpf_probe_read_kernel(&address, sizeof address, &mount);
    struct walk walk = {record, dentry, (struct mount *)(address - bpf_core_field_offset(outer->mnt))};
    bpf_loop(DEEPEST_PATH, add_name, &walk, 0);
    record->text[record->length++ & (TEXT_ROOM - 1)] = 0;
}

/* Telemetry wakes PID 1 only when it piles up. Else that looks by itself, a few times a second. */
static __noinline void submit(struct record *record) {
    __u64 size = record->length;
    size = __builtin_offsetof(struct record, text) + (size > TEXT_ROOM ? TEXT_ROOM : size);
    if (record->action == ACTION_QUARANTINE) {
        bpf_ringbuf_output(&traps, record, size, BPF_RB_FORCE_WAKEUP);
        return;
    }
    int piling_up = bpf_ringbuf_query(&telemetry, BPF_RB_AVAIL_DATA) > RING_SIZE / 8;
    if (bpf_ringbuf_output(&telemetry, record, size, piling_up ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
        __sync_fetch_and_add(&state.lost, 1);
}
