/* An open WebSocket (RFC 6455). Where a secret could be echoed, the server's messages are put together and
 * masked whole; all else passes as it is. */
#include "base/error.h"
#include "egress/connection.h"

#define MESSAGE_MAX_SIZE (8 * MIB)
#define FINAL 0x80
#define RESERVED 0x70
#define CONTROL 0x08
#define MASKED 0x80

typedef struct Assembly {
    Buffer data, control;
    uint8_t opening; /* the first byte of the message's first frame */
    uint8_t current; /* and of the frame being read */
    bool in_frame;
    uint64_t left;
} Assembly;

static void assembly_free(Assembly *assembly) {
    buffer_free(&assembly->data);
    buffer_free(&assembly->control);
}

static void put_frame(Buffer *output, uint8_t first, Buffer *payload) {
    size_t length = payload->length, size = length < 126 ? 0 : length <= UINT16_MAX ? 2 : 8;
    put_u8(output, first | FINAL);
    put_u8(output, (uint8_t)(size == 0 ? length : size == 2 ? 126 : 127));
    while (size-- > 0)
        put_u8(output, (uint8_t)(length >> (8 * size)));
    buffer_move(payload, length, output);
}

/* 1 once it has taken a frame's header, and 0 if more must come first. */
static int begin_frame(Assembly *assembly, Buffer *input) {
    uint8_t code = input->length < 2 ? 0 : input->data[1] % MASKED;
    size_t size = code == 126 ? 4 : code == 127 ? 10 : 2;
    if (input->length < size)
        return 0;
    assembly->current = input->data[0];
    assembly->left = size == 2 ? code : 0;
    for (size_t i = 2; i < size; i++)
        assembly->left = assembly->left << 8 | input->data[i];
    if (assembly->current & RESERVED || input->data[1] & MASKED)
        return fail("is compressed or malformed");
    if (assembly->left > MESSAGE_MAX_SIZE - assembly->data.length)
        return fail("is larger than %d MiB", (int)(MESSAGE_MAX_SIZE / MIB));
    if (!(assembly->current & CONTROL) && assembly->current & ~FINAL)
        assembly->opening = assembly->current;
    buffer_move(input, size, NULL);
    return assembly->in_frame = true;
}

static int mask_messages(const Mask *mask, Assembly *assembly, Buffer *input, Buffer *output) {
    for (;;) {
        int begun = assembly->in_frame ? 1 : begin_frame(assembly, input);
        if (begun <= 0)
            return begun;
        bool is_control = assembly->current & CONTROL;
        Buffer *payload = is_control ? &assembly->control : &assembly->data;
        size_t length = smaller(assembly->left, input->length);
        buffer_move(input, length, payload);
        if ((assembly->left -= length))
            return 0;
        assembly->in_frame = false;
        if (is_control || assembly->current & FINAL) {
            mask_apply(mask, payload->data, payload->length);
            put_frame(output, is_control ? assembly->current : assembly->opening, payload);
        }
    }
}

void websocket_relay(Connection *connection) {
    CLEANUP(assembly_free) Assembly assembly = {0};
    Side *guest = &connection->guest, *server = &connection->server;
    do {
        buffer_move(&guest->input, guest->input.length, &server->output);
        if (!connection->has_secret) {
            buffer_move(&server->input, server->input.length, &guest->output);
        } else if (mask_messages(&connection->mask, &assembly, &server->input, &guest->output) < 0) {
            refuse(&connection->refusal, REASON_BAD_RESPONSE,
                   "one of its WebSocket messages %s, so a secret in that could not be masked", failure());
            return;
        }
    } while (!server->ended && !(guest->ended && !side_backlog(server)) &&
             connection_turn(connection, NO_DEADLINE) == 0);
}
