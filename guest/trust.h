/* The certificate authorities that the guest's clients trust: the image's, and those that the host adds. */
#pragma once

#include "base/memory.h"

/* Before the snapshot: moves the system's bundle into memory, where adding to it costs next to nothing. */
int trust_prepare(void);
int trust_add(const char *pem);
/* For clients that bring a bundle of their own. */
void trust_environment(Strings *environment);
