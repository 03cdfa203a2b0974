#include "wire/files.h"

#include <errno.h>
#include <limits.h>

#include "base/error.h"
#include "base/file.h"

void put_entry(Buffer *buffer, const Entry *entry) {
    put_string(buffer, entry->name);
    put_string(buffer, entry->target);
    put_u8(buffer, (uint8_t)entry->kind);
    put_u32(buffer, entry->mode);
    put_u64(buffer, entry->size);
}

void get_entry(Reader *reader, Entry *entry) {
    entry->name = get_string(reader);
    entry->target = get_string(reader);
    entry->kind = get_u8(reader);
    entry->mode = get_u32(reader) & 0777;
    entry->size = get_u64(reader);
    if (!is_entry_name(entry->name) || entry->kind < ENTRY_FILE || entry->kind > ENTRY_REPLACED_FOLDER ||
        (entry->kind == ENTRY_LINK) != (*entry->target != 0) || strlen(entry->target) >= PATH_MAX ||
        entry->size > INT64_MAX)
        reader->failed = true;
}

void records_free(Records *records) {
    buffer_free(&records->input);
    buffer_free(&records->output);
}

int records_flush(Records *records) {
    int result =
        write_patiently(records->fd, records->output.data, records->output.length, records->patience_ms);
    buffer_truncate(&records->output, 0);
    return result;
}

int records_send(Records *records, FilesRecord type, const void *body, size_t length) {
    put_u32(&records->output, (uint32_t)length + 1);
    put_u8(&records->output, (uint8_t)type);
    buffer_append(&records->output, body, length);
    return records->output.length >= FILES_CHUNK ? records_flush(records) : 0;
}

int records_send_done(Records *records, int error_number) {
    uint32_t body = htole32((uint32_t)error_number);
    return records_send(records, FILES_DONE, &body, sizeof body);
}

/* Returns the next `length` bytes, reading more if need be. */
static int take(Records *records, size_t length, Reader *bytes) {
    Buffer *input = &records->input;
    while (input->length - records->consumed < length) {
        size_t kept = input->length - records->consumed;
        if (records->consumed)
            memmove(input->data, input->data + records->consumed, kept);
        buffer_truncate(input, kept);
        records->consumed = 0;
        if (records_flush(records) < 0)
            return -1;
        ssize_t count = read_some(records->fd, buffer_extend(input, FILES_CHUNK), FILES_CHUNK,
                                  records->patience_ms ? deadline_in(records->patience_ms) : NO_DEADLINE);
        buffer_truncate(input, kept + (count > 0 ? (size_t)count : 0));
        if (count <= 0)
            return count < 0 ? -1 : fail("the stream ended early");
    }
    *bytes = (Reader){.next = input->data + records->consumed, .left = length};
    records->consumed += length;
    return 0;
}

int records_receive(Records *records, Reader *body) {
    if (take(records, sizeof(uint32_t), body) < 0)
        return -1;
    uint32_t length = get_u32(body);
    if (length < 1 || length > FILES_CHUNK + 1)
        return fail("a record has an impossible length");
    return take(records, length, body) < 0 ? -1 : get_u8(body);
}
