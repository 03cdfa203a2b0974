/* The items of the policy's lists. Each function checks one and returns its normal form, or fails. */
#pragma once

#include "base/memory.h"

/* Ends with NULL. */
extern const char *const preset_names[];
bool is_preset(const char *name);

char *variable_item(const char *text);
char *assignment_item(const char *text);
char *relative_path_item(const char *text);
char *preset_item(const char *text);
char *allow_item(const char *text);
char *deny_item(const char *text);
char *host_item(const char *text);
/* HOST:PORT, where the port is 443 unless it is given */
char *place_item(const char *text);
/* HOST=ADDRESS */
char *resolve_item(const char *text);
/* HOST_PORT:GUEST_PORT, where the first may be 0 */
char *publish_item(const char *text);
/* An absolute path */
char *file_item(const char *text);
char *secret_item(const char *text);
char *header_item(const char *text);
/* auto, none, or http://HOST:PORT */
char *proxy_item(const char *text);
char *image_item(const char *text);
char *guest_path_item(const char *text);
char *allowed_call_item(const char *text);
char *denied_call_item(const char *text);
char *webhook_item(const char *text);
char *auto_or_file_item(const char *text);
char *syslog_item(const char *text);
char *alert_file_item(const char *text);
/* Whether the function would take the text for a file of the host's, by a relative path. */
bool item_is_relative_file(char *(*normalise)(const char *), const char *text);
