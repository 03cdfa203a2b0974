#include "guest/scratch.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/dm-ioctl.h>
#include <linux/fs.h>
#include <linux/loop.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "guest/boot.h"
#include "wire/protocol.h"

/* The kernel numbers mapped devices in the order in which they are made. */
#define MOUNTED "scratch"
#define MOUNTED_PATH "dev/dm-0"
#define VAULT "vault"
#define VAULT_PATH "dev/dm-1"
#define LOOP_PATH "dev/loop0"
#define KEY_SIZE 64

static struct {
    const char *drive;
    uint64_t size;
    int image, mapper, go, report;
    pid_t helper;
} disk;

typedef struct MapperRequest {
    struct dm_ioctl header;
    struct dm_target_spec target;
    char parameters[320];
} MapperRequest;

static int ask_mapper(unsigned long command, const char *name, uint32_t flags, MapperRequest *request) {
    request->header = (struct dm_ioctl){.version = {DM_VERSION_MAJOR},
                                        .data_size = sizeof *request,
                                        .data_start = offsetof(MapperRequest, target),
                                        .target_count = command == DM_TABLE_LOAD,
                                        .flags = flags};
    snprintf(request->header.name, sizeof request->header.name, "%s", name);
    int result = ioctl(disk.mapper, command, request);
    explicit_bzero(request, sizeof *request);
    return result < 0 ? fail_errno("cannot set up the mapped device %s", name) : 0;
}

static int set_table(const char *name, const char *type, const char *parameters) {
    MapperRequest request = {.target.length = disk.size / 512};
    snprintf(request.target.target_type, sizeof request.target.target_type, "%s", type);
    snprintf(request.parameters, sizeof request.parameters, "%s", parameters);
    if (ask_mapper(DM_TABLE_LOAD, name, DM_SECURE_DATA_FLAG, &request) < 0)
        return -1;
    /* Without DM_SUSPEND_FLAG, this command resumes. */
    return ask_mapper(DM_DEV_SUSPEND, name, DM_SKIP_LOCKFS_FLAG, &request);
}

static int unpack_seed(void) {
    AUTO_BUFFER Buffer seed = {0};
    disk.image = make_memory_file("scratch");
    if (disk.image < 0 || read_file(AT_FDCWD, INITRAMFS_SCRATCH_SEED, &seed, 256 * MIB) < 0)
        return -1;
    if (ftruncate(disk.image, (off_t)disk.size) < 0 || unlink(INITRAMFS_SCRATCH_SEED) < 0)
        return fail_errno("cannot unpack the empty filesystem");
    for (Reader reader = reader_of(&seed); reader.left;) {
        uint64_t offset = get_u64(&reader);
        Reader blocks = get_blob(&reader);
        if (reader.failed ||
            pwrite(disk.image, blocks.next, blocks.left, (off_t)offset) != (ssize_t)blocks.left)
            return fail("cannot unpack the empty filesystem");
    }
    return 0;
}

int scratch_mount(const char *drive) {
    disk.drive = drive;
    AUTO_CLOSE int fd = open(drive, O_RDONLY | O_CLOEXEC);
    if (ioctl(fd, BLKGETSIZE64, &disk.size) < 0)
        return fail_errno("cannot look at the scratch drive");
    if (unpack_seed() < 0 || await_device(LOOP_PATH) < 0)
        return -1;
    AUTO_CLOSE int loop = open(LOOP_PATH, O_RDWR | O_CLOEXEC);
    struct loop_config config = {
        .fd = (uint32_t)disk.image, .block_size = 4096, .info.lo_flags = LO_FLAGS_AUTOCLEAR};
    if (ioctl(loop, LOOP_CONFIGURE, &config) < 0)
        return fail_errno("cannot set up the loop device");
    disk.mapper = open("dev/mapper/control", O_RDWR | O_CLOEXEC);
    if (ask_mapper(DM_DEV_CREATE, MOUNTED, 0, &(MapperRequest){0}) < 0 ||
        ask_mapper(DM_DEV_CREATE, VAULT, 0, &(MapperRequest){0}) < 0 ||
        set_table(MOUNTED, "linear", LOOP_PATH " 0") < 0)
        return -1;
    return mount_new(MOUNTED_PATH, SCRATCH_FOLDER, "ext4", MS_NOATIME | MS_NODEV,
                     "noinit_itable,nobarrier,no_prefetch_block_bitmaps,noauto_da_alloc");
}

static int open_vault(void) {
    uint8_t key[KEY_SIZE];
    char digits[2 * KEY_SIZE + 1], table[sizeof((MapperRequest *)NULL)->parameters];
    if (random_bytes(key, sizeof key) < 0)
        return -1;
    text_hex(digits, key, sizeof key);
    snprintf(table, sizeof table,
             "aes-xts-plain64 %s 0 %s 0 3 sector_size:4096 iv_large_sectors same_cpu_crypt", digits,
             disk.drive);
    int result = set_table(VAULT, "crypt", table);
    explicit_bzero(key, sizeof key);
    explicit_bzero(digits, sizeof digits);
    explicit_bzero(table, sizeof table);
    return result;
}

static int copy_image(void) {
    static uint8_t blocks[128 * KIB];
    AUTO_CLOSE int vault = open(VAULT_PATH, O_WRONLY | O_CLOEXEC);
    for (off_t next = 0; (next = lseek(disk.image, next, SEEK_DATA)) >= 0;) {
        size_t length = smaller((uint64_t)(lseek(disk.image, next, SEEK_HOLE) - next), sizeof blocks);
        if (pread(disk.image, blocks, length, next) != (ssize_t)length ||
            pwrite(vault, blocks, length, next) != (ssize_t)length)
            return fail_errno("cannot format the scratch drive");
        next += (off_t)length;
    }
    return errno != ENXIO || fsync(vault) < 0 ? fail_errno("cannot format the scratch drive") : 0;
}

static int run_helper(int go) {
    uint8_t byte;
    /* A command that never touches the disk should not wait for this. */
    sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
    if (read_exactly(go, &byte, 1, NO_DEADLINE) < 0 || open_vault() < 0 || copy_image() < 0)
        return -1;
    return set_table(MOUNTED, "linear", VAULT_PATH " 0");
}

int scratch_start_helper(void) {
    AUTO_CLOSE int go = -1;
    AUTO_CLOSE int report = -1;
    if (make_pipe(&go, &disk.go) < 0 || make_pipe(&disk.report, &report) < 0)
        return -1;
    disk.helper = fork();
    if (disk.helper == 0) {
        if (run_helper(go) < 0)
            write_all(report, failure(), strlen(failure()));
        _exit(0);
    }
    close_fd(&disk.image);
    return disk.helper < 0 ? fail_errno("cannot start the scratch disk's helper") : 0;
}

int scratch_suspend(void) {
    sync();
    return ask_mapper(DM_DEV_SUSPEND, MOUNTED, DM_SUSPEND_FLAG | DM_SKIP_LOCKFS_FLAG, &(MapperRequest){0});
}

int scratch_encrypt(void) {
    return write_all(disk.go, "", 1);
}

void scratch_hurry(void) {
    sched_setscheduler(disk.helper, SCHED_OTHER, &(struct sched_param){0});
}

int scratch_report_fd(void) {
    return disk.report;
}
