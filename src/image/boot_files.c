/* The job that makes what a VMM boots: the kernel as an ELF file, and an initramfs with cordon-guest. */
#include <errno.h>
#include <unistd.h>
#include <zstd.h>

#include "base/error.h"
#include "base/file.h"
#include "image/archives.h"
#include "image/jobs.h"
#include "wire/protocol.h"

/* Each must be a module or built in, unless it only makes things faster. */
static const struct {
    const char *name;
    bool optional;
} wanted_modules[] = {{"virtio_mmio", false},
                      {"virtio_blk", false},
                      {"virtio_console", false},
                      {"vmw_vsock_virtio_transport", false},
                      {"erofs", false},
                      {"overlay", false},
                      {"loop", false},
                      {"aesni-intel", true},
                      {"xts", false},
                      {"dm-crypt", false}};

typedef struct Kernel {
    Strings paths;
    Buffer *contents;
} Kernel;

static void kernel_free(Kernel *kernel) {
    for (size_t i = 0; i < kernel->paths.count; i++)
        buffer_free(&kernel->contents[i]);
    free(kernel->contents);
    strings_free(&kernel->paths);
}

static int kernel_load(Kernel *kernel, int fd) {
    AUTO_ARCHIVE Archive *archive = archive_open_tar(fd);
    int more = -1;
    for (struct archive_entry *entry; archive && (more = archive_next(archive, &entry)) > 0;) {
        size_t index = kernel->paths.count;
        kernel->contents = grow_array(kernel->contents, index, sizeof *kernel->contents);
        kernel->contents[index] = (Buffer){0};
        strings_add(&kernel->paths, archive_entry_pathname(entry));
        if (archive_drain_to_buffer(archive, 128 * MIB, &kernel->contents[index]) < 0)
            return -1;
    }
    return more;
}

static const Buffer *kernel_file(const Kernel *kernel, const char *path) {
    for (size_t i = 0; i < kernel->paths.count; i++)
        if (equal(kernel->paths.items[i], path))
            return &kernel->contents[i];
    fail("the image's kernel lacks %s", path);
    return NULL;
}

/* The fields are those of the x86 boot protocol's setup header. */
static int extract_elf(const Buffer *image, int output) {
    Reader header = reader_of(image), payload = reader_of(image);
    get_bytes(&header, 0x1f1);
    size_t setup_sectors = get_u8(&header);
    get_bytes(&header, 0x248 - 0x1f2);
    get_bytes(&payload, (setup_sectors + 1) * 512 + get_u32(&header));
    size_t length = get_u32(&header);
    /* The payload's last four bytes give its size when unpacked. */
    const uint8_t *packed = get_bytes(&payload, length - 4);
    size_t size = get_u32(&payload);
    if (header.failed || payload.failed || size > 512 * MIB)
        return fail("the image's kernel is not an x86 kernel");
    AUTO_FREE uint8_t *elf = allocate(size);
    if (ZSTD_decompress(elf, size, packed, length - 4) != size)
        return fail("the image's kernel is not compressed with zstd");
    return write_all(output, elf, size);
}

/* Adds the module's path to `order`, after those of the modules that it needs. */
static bool order_module(const char *dependencies, const char *name, Strings *order) {
    AUTO_FREE char *copy = string_copy(dependencies);
    AUTO_FREE char *pattern = string_format("%s.ko", name);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        const char *path = strsep(&line, ":");
        if (!line || !starts_with(path_name(path), pattern))
            continue;
        for (char *space; (space = strrchr(line, ' ')); *space = 0)
            if (space[1] && !strings_contain(order, space + 1))
                strings_add(order, space + 1);
        if (!strings_contain(order, path))
            strings_add(order, path);
        return true;
    }
    return false;
}

static int add_modules(Archive *initramfs, const Kernel *kernel) {
    AUTO_STRINGS Strings order = {0};
    const Buffer *dependencies = kernel_file(kernel, "modules.dep");
    const Buffer *built_in = kernel_file(kernel, "modules.builtin");
    if (!dependencies || !built_in || archive_add_header(initramfs, INITRAMFS_MODULES, S_IFDIR | 0755, 0) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(wanted_modules); i++) {
        AUTO_FREE char *line_end = string_format("/%s.ko\n", wanted_modules[i].name);
        if (!order_module(buffer_text(dependencies), wanted_modules[i].name, &order) &&
            !wanted_modules[i].optional && !strstr(buffer_text(built_in), line_end))
            return fail("the image's kernel lacks the module %s", wanted_modules[i].name);
    }
    for (size_t i = 0; i < order.count; i++) {
        const Buffer *module = kernel_file(kernel, order.items[i]);
        AUTO_FREE char *name = string_format(INITRAMFS_MODULES "/%03zu-%s", i, path_name(order.items[i]));
        if (!module || archive_add_bytes(initramfs, name, module) < 0)
            return -1;
    }
    return 0;
}

/* Blocks of zeros are kept too: on the encrypted drive, a block that was never written reads as noise. */
static int add_seed(Archive *initramfs, int filesystem) {
    AUTO_BUFFER Buffer seed = {0};
    for (off_t start = 0, end; (start = lseek(filesystem, start, SEEK_DATA)) >= 0; start = end) {
        end = lseek(filesystem, start, SEEK_HOLE);
        size_t length = (size_t)(end - start);
        if (seed.length + length > 64 * MIB)
            return fail("the state folder's filesystem does not support sparse files");
        put_u64(&seed, (uint64_t)start);
        put_u32(&seed, (uint32_t)length);
        if (pread(filesystem, buffer_extend(&seed, length), length, start) != (ssize_t)length)
            return fail_errno("cannot read the empty filesystem");
    }
    return archive_add_bytes(initramfs, INITRAMFS_SCRATCH_SEED, &seed);
}

int job_boot_files(Message *request, Buffer *reply) {
    CLEANUP(kernel_free) Kernel kernel = {0};
    if (worker_confine(NULL, 0) < 0 || kernel_load(&kernel, message_fd(request, 0)) < 0)
        return -1;
    const Buffer *packed = kernel_file(&kernel, "vmlinuz");
    if (!packed || extract_elf(packed, message_fd(request, 3)) < 0)
        return -1;
    AUTO_ARCHIVE Archive *initramfs = archive_write_new();
    if (archive_write_set_format_cpio_newc(initramfs) != ARCHIVE_OK ||
        archive_write_open_fd(initramfs, message_fd(request, 4)) != ARCHIVE_OK)
        return archive_failure(initramfs);
    if (archive_add_file(initramfs, "init", 0755, message_fd(request, 1)) < 0 ||
        add_modules(initramfs, &kernel) < 0 || add_seed(initramfs, message_fd(request, 2)) < 0)
        return -1;
    return archive_write_close(initramfs) == ARCHIVE_OK ? 0 : archive_failure(initramfs);
}
