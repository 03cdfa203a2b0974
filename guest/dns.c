#include "guest/dns.h"

#include <arpa/nameser.h>
#include <ctype.h>
#include <netinet/in.h>

#include "guest/boot.h"

/* In 198.18.0.0/15, which is set aside for tests and so is nobody's. */
#define FIRST_ADDRESS 0xC6120002U
#define NAMES_KEPT 8192U
/* Many times as many, so that an address that was forgotten long stands for no other name. */
#define ADDRESS_COUNT (15 * NAMES_KEPT)
#define NAME_MAX_LENGTH 253
#define SECONDS_VALID 60
#define LOOPBACK_ZEROS ".0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0"

static struct {
    char *name;
    uint32_t address;
} names[NAMES_KEPT];
static uint32_t next_number;

const char *dns_name_of(uint32_t address) {
    size_t slot = (address - FIRST_ADDRESS) % NAMES_KEPT;
    return names[slot].address == address ? names[slot].name : NULL;
}

static bool is_local(const char *name) {
    return equal(name, "localhost") || ends_with(name, ".localhost") || equal(name, HOST_NAME);
}

static uint32_t address_of(const char *name) {
    if (is_local(name))
        return INADDR_LOOPBACK;
    for (size_t i = 0; i < NAMES_KEPT && names[i].name; i++)
        if (equal(names[i].name, name))
            return names[i].address;
    size_t slot = next_number % NAMES_KEPT;
    string_set(&names[slot].name, name);
    names[slot].address = FIRST_ADDRESS + next_number;
    next_number = (next_number + 1) % ADDRESS_COUNT;
    return names[slot].address;
}

static uint16_t get_big_u16(Reader *reader) {
    return __builtin_bswap16(get_u16(reader));
}

static void put_big_u16(Buffer *buffer, uint16_t value) {
    put_u16(buffer, __builtin_bswap16(value));
}

/* Returns whether it could be a host's. A question has no need of compression, so that marks the reader. */
static bool get_name(Reader *reader, Buffer *name) {
    bool usable = true;
    for (uint8_t length; (length = get_u8(reader));) {
        reader->failed |= length > NS_MAXLABEL;
        if (name->length)
            put_u8(name, '.');
        for (uint8_t i = 0; i < length; i++) {
            uint8_t letter = get_u8(reader);
            usable = usable && (isalnum(letter) || letter == '-' || letter == '_');
            put_u8(name, (uint8_t)tolower(letter));
        }
    }
    return usable && name->length > 0 && name->length <= NAME_MAX_LENGTH;
}

/* The data of the one record that answers, if any. Those for loopback are what /etc/hosts says. */
static void find_record(const char *name, uint16_t type, Buffer *data) {
    if (type == ns_t_a)
        put_u32(data, __builtin_bswap32(address_of(name)));
    else if (type == ns_t_aaaa && is_local(name) && !equal(name, HOST_NAME))
        buffer_append(data, &in6addr_loopback, sizeof in6addr_loopback);
    else if (type == ns_t_ptr &&
             (equal(name, "1.0.0.127.in-addr.arpa") || equal(name, "1" LOOPBACK_ZEROS ".ip6.arpa")))
        buffer_append(data, "\011localhost", sizeof "\011localhost");
}

void dns_answer(const uint8_t *query, size_t length, Buffer *answer) {
    enum { IS_ANSWER = 0x8000, OPERATION = 0x7800, WANTS_RECURSION = 0x100, HAS_RECURSION = 0x80 };
    AUTO_BUFFER Buffer name = {0};
    Reader reader = {.next = query, .left = length};
    uint16_t id = get_big_u16(&reader), flags = get_big_u16(&reader), questions = get_big_u16(&reader);
    if (!get_bytes(&reader, 6) || reader.failed || flags & IS_ANSWER)
        return;
    bool usable = get_name(&reader, &name);
    uint16_t type = get_big_u16(&reader), class = get_big_u16(&reader);
    bool understood = !reader.failed && questions == 1 && !(flags & OPERATION);
    AUTO_BUFFER Buffer data = {0};
    if (understood && usable && class == ns_c_in)
        find_record(buffer_text(&name), type, &data);
    unsigned code = !understood                                     ? ns_r_formerr
                    : !usable || (type == ns_t_ptr && !data.length) ? ns_r_nxdomain
                                                                    : ns_r_noerror;
    put_big_u16(answer, id);
    put_big_u16(answer, (uint16_t)(IS_ANSWER | HAS_RECURSION | (flags & WANTS_RECURSION) | code));
    put_big_u16(answer, understood);
    put_big_u16(answer, data.length > 0);
    put_u32(answer, 0);
    if (understood)
        buffer_append(answer, query + NS_HFIXEDSZ, length - reader.left - NS_HFIXEDSZ);
    if (data.length) {
        const uint8_t record[] = {
            NS_CMPRSFLGS,        NS_HFIXEDSZ, 0, (uint8_t)type, 0, ns_c_in, 0, 0, 0, SECONDS_VALID, 0,
            (uint8_t)data.length};
        buffer_append(answer, record, sizeof record);
        buffer_move(&data, data.length, answer);
    }
}
