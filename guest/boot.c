#include "guest/boot.h"

#include <errno.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/io.h"
#include "wire/protocol.h"

#define MODULE_IS_COMPRESSED 4

int mount_new(const char *source, const char *target, const char *type, unsigned long flags,
              const char *options) {
    AUTO_CLOSE int folder = make_folder(AT_FDCWD, target, 0755);
    if (folder < 0)
        return -1;
    return mount(source, target, type, flags, options) < 0 ? fail_errno("cannot mount %s", target) : 0;
}

static int load_modules(void) {
    AUTO_STRINGS Strings names = {0};
    AUTO_CLOSE int folder = open_folder(AT_FDCWD, INITRAMFS_MODULES);
    if (folder < 0 || list_folder(folder, &names) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_CLOSE int module = openat(folder, names.items[i], O_RDONLY | O_CLOEXEC);
        int flags = ends_with(names.items[i], ".ko") ? 0 : MODULE_IS_COMPRESSED;
        /* ENODEV: it is for a processor or a hypervisor other than this one. */
        if (syscall(SYS_finit_module, module, "", flags) < 0 && errno != ENODEV)
            return fail_errno("cannot load the module %s", names.items[i]);
    }
    return remove_tree(AT_FDCWD, INITRAMFS_MODULES);
}

int boot_kernel(void) {
    if (mount_new("dev", "dev", "devtmpfs", 0, NULL) < 0 || mount_new("proc", "proc", "proc", 0, NULL) < 0 ||
        mount_new("cgroup", CGROUP_FOLDER, "cgroup2", 0, "favordynmods") < 0)
        return -1;
    return load_modules() < 0 ? -1 : write_file(AT_FDCWD, "proc/sys/kernel/modules_disabled", "1");
}

int await_device(const char *path) {
    for (Deadline deadline = deadline_in(20000); access(path, F_OK) < 0; usleep(2000))
        if (monotonic_ms() > deadline)
            return fail("the device %s did not appear", path);
    return 0;
}

int find_drives(Drives *drives) {
    /* The order of the names is the VMM's own business. */
    for (int i = 0; i < 3; i++) {
        char path[sizeof drives->root];
        uint64_t size = 0;
        int read_only = 0;
        snprintf(path, sizeof path, "dev/vd%c", 'a' + i);
        if (await_device(path) < 0)
            return -1;
        AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (ioctl(fd, BLKGETSIZE64, &size) < 0 || ioctl(fd, BLKROGET, &read_only) < 0)
            return fail_errno("cannot look at %s", path);
        char *role = !read_only                     ? drives->scratch
                     : size == WORKSPACE_DRIVE_SIZE ? drives->workspace
                                                    : drives->root;
        memcpy(role, path, sizeof path);
    }
    return *drives->root && *drives->workspace && *drives->scratch ? 0 : fail("a drive is missing");
}
