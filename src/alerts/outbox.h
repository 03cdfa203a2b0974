/* The outbox: one file for each alert that some destination has not taken yet.
 *
 * A letter is JSON: "alert", the OCSF event; "to", the destinations that are left; and, while its sandbox is
 * still gathering evidence, "provisional". Such a letter is sent only if that sandbox dies first. */
#pragma once

#include "base/json.h"
#include "base/worker.h"
#include "policy/policy.h"
#include "store/state.h"

#define ALERTS_WORKER "cordon-alerts"
#define LETTER_VERSION 1
#define LETTER_SUFFIX ".json"
#define WEBHOOK_KEY_FILE "webhook.key"

enum {
    /* string state path, string letter or "", strings environment, u8 go on in the background. Descriptor:
     * the state folder. Files the letter, and tries to deliver all. -> u32 how many are left, u8 that letter
     * is one of them */
    ALERTS_DELIVER = MESSAGE_FIRST_OWN,
    /* Descriptors: files. Makes their zeros holes, and syncs them. -> strings: their SHA-256 digests */
    ALERTS_SEAL,
};

/* The "to" of a letter. */
json_t *alert_destinations(const Policy *policy);
/* The variables that delivery follows: proxies and certificates. */
void alert_environment(Strings *environment);
/* Makes the default key unless it is there. That comes with the sandbox, since by its alert the disk may be
 * full. */
int webhook_make_key(const State *state);
/* Keeps the room that one letter needs, for when the disk is full. */
void outbox_reserve(const State *state);
json_t *letter_new(const json_t *alert, const json_t *to);
/* Durably, and in place of any earlier letter for the same alert. */
int outbox_put(const State *state, const json_t *letter);

typedef struct Delivery {
    uint32_t waiting;
    bool undelivered; /* the letter that was given */
} Delivery;

/* `letter` may be NULL. Each destination that fails is a notice. */
int outbox_deliver(const State *state, const json_t *letter, const Strings *environment, Delivery *delivery);
/* If letters wait, has them tried in the background. It costs next to nothing otherwise. */
void outbox_retry(void);
