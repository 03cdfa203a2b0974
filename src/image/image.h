/* Guest images in the state folder. An image is a folder named by the digest of its content, which never
 * changes; a name is a link to one. Both appear in a single step, so no command sees half an image. */
#pragma once

#include "base/json.h"
#include "image/jobs.h"
#include "store/state.h"

#define DEFAULT_IMAGE "default"

typedef struct Image {
    char id[DIGEST_LENGTH + 1]; /* "" until opened */
    int root, kernel, manifest;
} Image;

#define AUTO_IMAGE CLEANUP(image_close)

/* The id that the name stands for now. */
char *image_resolve(const State *state, const char *name);
/* An open image stays usable even if it is removed meanwhile. */
int image_open(const State *state, const char *name, Image *image);
void image_close(Image *image);
/* The package registries that its clients are set to use. An array of objects: preset, url and, if the url's
 * host is an alias, address. */
json_t *image_registries(const State *state, const char *id);
/* An object with the SHA-256 of each of its files. */
json_t *image_digests(const State *state, const char *id);
/* An array of objects: name, id, created, packages, size. */
json_t *image_list(const State *state);
int image_remove(const State *state, const char *name);

/* `packages` is a list with commas, and `mirror` a Debian mirror's address; either may be "". */
int image_build(const State *state, const char *name, const char *packages, const char *mirror);
int image_export(const State *state, const char *name, int output);
int image_import(const State *state, const char *name, int input);

/* For image_build() and image_import(): an image in the making. */
typedef struct ImageDraft {
    Claim claim;
    int root, kernel;
} ImageDraft;

#define AUTO_IMAGE_DRAFT CLEANUP(image_draft_free)
int image_draft_new(const State *state, ImageDraft *draft);
void image_draft_free(ImageDraft *draft);
/* A manifest for the two digests in a worker's reply. */
json_t *image_manifest_new(Reader *digests);
int image_draft_publish(const State *state, ImageDraft *draft, const json_t *manifest, const char *name);
