/* Many streams on one channel, each tied to a descriptor on either side, plus short messages.
 *
 * A frame is u32 type, u32 stream, u32 length, and that many bytes. A sender may have MUX_WINDOW bytes of a
 * stream in flight, and gets credit back as they reach their descriptor. So a reader that stalls holds up
 * only its own stream, and the channel is always drained. A peer that breaks a rule ends the whole channel.
 */
#pragma once

#include <event2/event.h>

#include "base/buffer.h"

/* The failure when the peer has gone. */
#define MUX_CLOSED "the channel closed"

#define MUX_WINDOW (256 * KIB)
#define MUX_MAX_STREAMS 4096
#define MUX_MAX_DATA (32 * KIB)
#define MUX_MAX_MESSAGE (192 * KIB)

typedef enum FrameType {
    FRAME_MESSAGE = 1, /* the stream field is the message's type */
    FRAME_DATA,
    FRAME_CREDIT, /* u32 bytes */
    FRAME_END,    /* no more data will come */
    FRAME_STOP,   /* nobody reads this any more: send FRAME_END */
} FrameType;

typedef enum Direction {
    MUX_SEND = 1,    /* from the descriptor to the peer */
    MUX_RECEIVE = 2, /* from the peer to the descriptor */
} Direction;

typedef struct Mux Mux;

typedef struct MuxHandlers {
    /* A negative result ends the channel with the recorded failure. */
    int (*on_message)(void *context, uint32_t type, Reader *body);
    /* Called once, with the failure recorded; `closed` if the peer merely went away. Must not free the mux.
     */
    void (*on_broken)(void *context, bool closed);
    void *context;
} MuxHandlers;

/* Takes `channel`. */
Mux *mux_new(struct event_base *loop, int channel, const MuxHandlers *handlers);
void mux_free(Mux *mux);

/* `body` may be NULL. */
void mux_send(Mux *mux, uint32_t type, const Buffer *body);
/* Writes what is queued, as far as the channel takes it now. */
void mux_flush(Mux *mux);

/* Those that still carry data. One that is only being emptied holds no buffer, and does not count. */
size_t mux_count_streams(const Mux *mux);
/* Takes `fd`, and closes it when the stream is over. Both sides attach the same id, with opposite directions.
 * With an `fd` of -1 the stream ends at once. */
int mux_attach(Mux *mux, uint32_t id, int fd, unsigned directions);
/* Ends a stream although its descriptor is still open elsewhere. What can be read right now is still sent,
 * and what is written later is thrown away; nothing more is received. */
void mux_finish(Mux *mux, uint32_t id);
