#include "base/text.h"
#include "tests/unit/unit.h"

TEST(printable_text_cannot_steer_a_terminal) {
    static const char *const cases[][2] = {{"plain caf\xc3\xa9", "plain caf\xc3\xa9"},
                                           {"\x1b[2J\r\n", "\\x1b[2J\\x0d\\n"},
                                           {"\xc2\x9b", "\\xc2\\x9b"},
                                           {"\xc0\x9b", "\\xc0\\x9b"},
                                           {"\xed\xa0\x80", "\\xed\\xa0\\x80"},
                                           {"cut\xe2\x82", "cut\\xe2\\x82"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *safe = text_printable(cases[i][0]);
        assert_string_equal(safe, cases[i][1]);
    }
    AUTO_FREE char *reordering = text_printable((char[]){'\xe2', '\x80', '\xae', 0});
    assert_string_equal(reordering, "\\xe2\\x80\\xae");
}

TEST(sizes_and_durations_need_their_form) {
    static const char *const bad_sizes[] = {"", "512", "G", "-1G", "1e3M", "1GG", "99999999999T"};
    uint64_t value;
    assert_int_equal(parse_size("1.5GiB", &value), 0);
    assert_int_equal(value, 1536 * MIB);
    assert_string_equal(format_size(value).text, "1536M");
    for (size_t i = 0; i < COUNT_OF(bad_sizes); i++)
        assert_fails(parse_size(bad_sizes[i], &value), "not a size");
    assert_int_equal(parse_duration("2m", &value), 0);
    assert_int_equal(value, 120000);
    assert_int_equal(parse_duration("0.0001", &value), 0);
    assert_int_equal(value, 1);
    assert_fails(parse_duration("5 days", &value), "not a duration");
}

TEST(a_reader_stops_at_its_end) {
    AUTO_BUFFER Buffer bytes = {0};
    put_u64(&bytes, 0x0102030405060708);
    put_string(&bytes, "text");
    for (size_t length = 0; length <= bytes.length; length++) {
        AUTO_FREE uint8_t *exact = memcpy(allocate(length), bytes.data, length);
        Reader reader = {.next = exact, .left = length};
        uint64_t number = get_u64(&reader);
        const char *text = get_string(&reader);
        assert_int_equal(reader_end(&reader, "sample") == 0, length == bytes.length);
        assert_int_equal(number, length >= 8 ? 0x0102030405060708 : 0);
        assert_string_equal(text, length == bytes.length ? "text" : "");
    }
}

TEST(a_string_holds_no_nul) {
    AUTO_BUFFER Buffer bytes = {0};
    put_blob(&bytes, "a\0b", 4);
    Reader reader = reader_of(&bytes);
    get_string(&reader);
    assert_fails(reader_end(&reader, "sample"), "malformed sample");
}

RUN_TESTS(cmocka_unit_test(printable_text_cannot_steer_a_terminal),
          cmocka_unit_test(sizes_and_durations_need_their_form), cmocka_unit_test(a_reader_stops_at_its_end),
          cmocka_unit_test(a_string_holds_no_nul))
