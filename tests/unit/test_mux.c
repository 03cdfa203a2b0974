#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"
#include "tests/unit/unit.h"
#include "wire/mux.h"

static struct event_base *loop;
static char *broken;

static int on_message(void *context, uint32_t type, Reader *body) {
    return 0;
}

static void on_broken(void *context, bool closed) {
    string_set(&broken, failure());
}

static const MuxHandlers handlers = {on_message, on_broken, NULL};

static void turn(void) {
    for (int i = 0; i < 20; i++)
        event_base_loop(loop, EVLOOP_NONBLOCK);
}

/* A stream from `*in`, through both sides, to `*out`. */
static void connect_stream(Mux *sender, Mux *receiver, uint32_t id, int *in, int *out) {
    int source, sink;
    assert_int_equal(make_pipe(&source, in) | make_pipe(out, &sink), 0);
    assert_int_equal(set_nonblocking(*in) | set_nonblocking(*out), 0);
    assert_int_equal(mux_attach(sender, id, source, MUX_SEND) | mux_attach(receiver, id, sink, MUX_RECEIVE),
                     0);
}

TEST(a_stalled_reader_holds_up_only_its_own_stream) {
    static uint8_t chunk[4 * KIB];
    int ends[2], stalled_in, stalled_out, live_in, live_out;
    size_t accepted = 0, delivered = 0;
    loop = event_base_new();
    assert_int_equal(socket_pair(SOCK_STREAM, &ends[0], &ends[1]), 0);
    Mux *sender = mux_new(loop, ends[0], &handlers), *receiver = mux_new(loop, ends[1], &handlers);
    connect_stream(sender, receiver, 1, &stalled_in, &stalled_out);
    connect_stream(sender, receiver, 2, &live_in, &live_out);

    for (; accepted < 8 * MIB && write(stalled_in, chunk, sizeof chunk) > 0; turn())
        accepted += sizeof chunk;
    assert_in_range(accepted, MUX_WINDOW, MUX_WINDOW + 256 * KIB);
    assert_int_equal(write(live_in, "through", 7), 7);
    turn();
    assert_int_equal(read(live_out, chunk, sizeof chunk), 7);

    close(stalled_in);
    ssize_t count = -1;
    for (int i = 0; i < 1000 && (count = read(stalled_out, chunk, sizeof chunk)) != 0; i++, turn())
        delivered += count > 0 ? (size_t)count : 0;
    assert_int_equal(count, 0);
    assert_int_equal(delivered, accepted);
    assert_null(broken);
    mux_free(sender);
    mux_free(receiver);
    event_base_free(loop);
}

TEST(streams_that_are_only_emptied_leave_room_for_more) {
    int ends[2], source, writer;
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    loop = event_base_new();
    assert_int_equal(socket_pair(SOCK_STREAM, &ends[0], &ends[1]) | make_pipe(&source, &writer), 0);
    Mux *mux = mux_new(loop, ends[0], &handlers);
    for (uint32_t id = 1; id <= 2 * MUX_MAX_STREAMS; id++) {
        assert_int_equal(mux_attach(mux, id, dup(source), MUX_SEND), 0);
        if (id <= MUX_MAX_STREAMS)
            mux_finish(mux, id);
        event_base_loop(loop, EVLOOP_NONBLOCK);
    }
    assert_fails(mux_attach(mux, 0, -1, MUX_SEND), "too many streams");
    mux_free(mux);
    event_base_free(loop);
}

/* Sends `times` frames to a side whose stream 1 receives and is never read. Returns why it broke off. */
static char *send_frames(uint32_t type, uint32_t stream, uint32_t length, int times) {
    AUTO_BUFFER Buffer frame = {0};
    AUTO_CLOSE int peer = -1;
    AUTO_CLOSE int unread = -1;
    int channel, sink;
    loop = event_base_new();
    assert_int_equal(socket_pair(SOCK_STREAM, &peer, &channel) | make_pipe(&unread, &sink), 0);
    Mux *mux = mux_new(loop, channel, &handlers);
    assert_int_equal(mux_attach(mux, 1, sink, MUX_RECEIVE), 0);
    put_u32(&frame, type);
    put_u32(&frame, stream);
    put_u32(&frame, length);
    memset(buffer_extend(&frame, smaller(length, MUX_MAX_DATA)), 1, smaller(length, MUX_MAX_DATA));
    for (int i = 0; i < times && !broken; i++, turn())
        assert_int_equal(write_all(peer, frame.data, frame.length), 0);
    mux_free(mux);
    event_base_free(loop);
    return broken ? TAKE(broken) : string_copy("nothing");
}

TEST(a_peer_that_breaks_a_rule_ends_the_channel) {
    static const struct {
        uint32_t type, stream, length;
        int times;
        const char *reason;
    } cases[] = {{FRAME_DATA, 1, 100, 3, "nothing"},
                 {99, 1, 0, 1, "it sent a frame of unknown type"},
                 {FRAME_DATA, 1, UINT32_MAX, 1, "it sent a frame that is too long"},
                 {FRAME_MESSAGE, 1, MUX_MAX_MESSAGE + 1, 1, "it sent a frame that is too long"},
                 {FRAME_DATA, 7, 10, 1, "it used a stream that is not open"},
                 {FRAME_END, 1, 0, 2, "it used a stream that is not open"},
                 {FRAME_DATA, 1, MUX_MAX_DATA, 20, "it sent data that it had no credit for"},
                 {FRAME_CREDIT, 1, 4, 1, "it granted more credit than the window holds"},
                 {FRAME_CREDIT, 1, 3, 1, "malformed frame"}};
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *reason = send_frames(cases[i].type, cases[i].stream, cases[i].length, cases[i].times);
        assert_string_equal(reason, cases[i].reason);
    }
}

RUN_TESTS(cmocka_unit_test(a_stalled_reader_holds_up_only_its_own_stream),
          cmocka_unit_test(streams_that_are_only_emptied_leave_room_for_more),
          cmocka_unit_test(a_peer_that_breaks_a_rule_ends_the_channel))
