/* Alerts as OCSF 1.2 Detection Findings. */
#pragma once

#include "base/json.h"

/* `report` as in a quarantine's report.json. With "test" set in it, the finding is only informational. */
json_t *finding_new(const json_t *report);
/* Who did what, in a few words. They quote the guest. */
char *trap_describe(const json_t *trap);
/* The "user" and the "host" of a report. */
void report_add_origin(json_t *report);
