/* Any datagram gets no answer, or a bounded one that is an answer to it. */
#include "guest/dns.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    AUTO_BUFFER Buffer answer = {0};
    length = smaller(length, DNS_MAX_QUERY);
    dns_answer(bytes, length, &answer);
    if (!answer.length)
        return 0;
    REQUIRE(answer.length <= length + 28 && memcmp(answer.data, bytes, 2) == 0 && answer.data[2] & 0x80);
    if (answer.data[7] && answer.data[answer.length - 5] == 4) {
        uint32_t address = __builtin_bswap32(get_u32(&(Reader){answer.data + answer.length - 4, 4, false}));
        REQUIRE(address >> 24 == 127 || dns_name_of(address));
    }
    return 0;
}
