#include "vmm/firecracker_api.h"

#include <llhttp.h>

#include "base/error.h"

#define ANSWER_LIMIT (64 * KIB)

typedef struct Answer {
    Buffer body;
    bool complete;
} Answer;

static int on_body(llhttp_t *parser, const char *bytes, size_t length) {
    buffer_append(&((Answer *)parser->data)->body, bytes, length);
    return 0;
}

static int on_complete(llhttp_t *parser) {
    ((Answer *)parser->data)->complete = true;
    return 0;
}

/* Returns the status. */
static int read_answer(int socket, Answer *answer, Deadline deadline) {
    static const llhttp_settings_t settings = {.on_body = on_body, .on_message_complete = on_complete};
    llhttp_t parser;
    llhttp_init(&parser, HTTP_RESPONSE, &settings);
    parser.data = answer;
    for (size_t total = 0; !answer->complete;) {
        char chunk[1024];
        ssize_t count = read_some(socket, chunk, sizeof chunk, deadline);
        if (count <= 0)
            return fail("Firecracker does not answer");
        if ((total += (size_t)count) > ANSWER_LIMIT)
            return fail("Firecracker's answer is too long");
        if (llhttp_execute(&parser, chunk, (size_t)count) != HPE_OK)
            return fail("Firecracker's answer is not HTTP: %s", llhttp_get_error_reason(&parser));
    }
    return parser.status_code;
}

int firecracker_request(int socket, const char *method, const char *path, json_t *body, Deadline deadline) {
    AUTO_BUFFER Buffer content = {0};
    Answer answer = {0};
    json_render(body, false, &content);
    json_decref(body);
    AUTO_FREE char *request =
        string_format("%s %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
                      "Content-Length: %zu\r\n\r\n%s",
                      method, path, content.length, buffer_text(&content));
    int status = write_all(socket, request, strlen(request)) < 0 ? fail("Firecracker does not answer")
                                                                 : read_answer(socket, &answer, deadline);
    AUTO_JSON json_t *fault = json_loadb(buffer_text(&answer.body), answer.body.length, 0, NULL);
    buffer_free(&answer.body);
    if (status < 0 || status / 100 == 2)
        return status < 0 ? -1 : 0;
    const char *said = json_get_text(fault, "fault_message");
    return fail_because(shortage_in_words(said), "Firecracker refused %s %s (%d): %.500s", method, path,
                        status, said);
}
