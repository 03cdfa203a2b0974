/* Credentials that are written into a text file of any kind. The patterns are data: the "credentials" section
 * of a rule file. */
#pragma once

#include "scan/finding.h"

typedef struct CredentialRules CredentialRules;

CredentialRules *credential_rules_new(void);
void credential_rules_free(CredentialRules *rules);
/* Takes in one entry of that section, in which every scalar is a string. */
int credential_rules_add(CredentialRules *rules, const json_t *entry);

/* Several threads may scan with the same rules. It fails if a pattern reaches its match limit. */
int credentials_scan(const CredentialRules *rules, const Source *source, json_t *findings);

/* Whether a literal that is used as a secret is plainly none, such as "<your key>" or "${KEY}". */
bool is_placeholder(const char *text);
