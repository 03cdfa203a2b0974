/* What a secret may do on GitHub and GitLab unless the policy frees it: read, comment, and open pull
 * requests. These are lists of what is allowed, so whatever the services add later is refused. */
#pragma once

#include "egress/head.h"

#define FORGE_MAX_BODY MIB

typedef enum Forge { FORGE_NONE, FORGE_GITHUB, FORGE_GITLAB } Forge;

/* By the name alone: their own domains, and any whose first label is github or gitlab. */
Forge forge_of(const char *host);
/* 0 if the request is allowed, 1 if its body decides, or a failure that says why not. */
int forge_check_head(Forge forge, const Head *request);
int forge_check_body(Forge forge, const Head *request, const Buffer *body);
