/* Runs a shell once before the snapshot, so that every copy starts with it in the page cache. */
#pragma once

int warm_up(void);
