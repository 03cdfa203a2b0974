/* Against a stand-in that has its answer ready. */
#include <sys/socket.h>

#include "tests/unit/unit.h"
#include "vmm/firecracker_api.h"

static int ask(const char *answer, bool hang_up, Buffer *sent) {
    AUTO_CLOSE int ours = -1;
    AUTO_CLOSE int theirs = -1;
    assert_int_equal(socket_pair(SOCK_STREAM, &ours, &theirs), 0);
    assert_int_equal(write_all(theirs, answer, strlen(answer)), 0);
    if (hang_up)
        shutdown(theirs, SHUT_WR);
    int result =
        firecracker_request(ours, "PUT", "/vsock", json_pack("{si}", "guest_cid", 3), deadline_in(50));
    shutdown(ours, SHUT_WR);
    if (sent)
        assert_int_equal(read_to_end(theirs, sent, KIB), 0);
    return result;
}

TEST(a_request_says_its_length) {
    AUTO_BUFFER Buffer sent = {0};
    assert_int_equal(ask("HTTP/1.1 204 \r\nServer: Firecracker API\r\n\r\n", false, &sent), 0);
    assert_true(starts_with(buffer_text(&sent), "PUT /vsock HTTP/1.1\r\n"));
    assert_true(ends_with(buffer_text(&sent), "Content-Length: 16\r\n\r\n{\"guest_cid\":3}\n"));
}

TEST(a_bad_answer_is_a_clear_failure) {
    AUTO_FREE char *endless = string_format("HTTP/1.1 200 OK\r\nContent-Length: 999999\r\n\r\n%070000d", 0);
    assert_fails(ask("HTTP/1.1 400 \r\nContent-Length: 25\r\n\r\n{\"fault_message\":\"wrong\"}", false, NULL),
                 "refused PUT /vsock (400): wrong");
    assert_fails(ask("garbage\r\n", false, NULL), "not HTTP");
    assert_fails(ask("HTTP/1.1 204", true, NULL), "does not answer");
    assert_fails(ask("", false, NULL), "does not answer");
    assert_fails(ask(endless, false, NULL), "too long");
}

RUN_TESTS(cmocka_unit_test(a_request_says_its_length), cmocka_unit_test(a_bad_answer_is_a_clear_failure))
