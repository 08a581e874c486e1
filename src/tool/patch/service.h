/* The recorder's side of core/patch/protocol.h. */
#ifndef TOOL_PATCH_SERVICE_H
#define TOOL_PATCH_SERVICE_H

#include "core/ring/session.h"

struct patch_service;

/* From now on, programs that ask wait for their answer. It ends with the job. */
struct patch_service *patch_service_listen(const struct session *session);

/* Answers them on a thread, since a large file would hold up the drain. */
void patch_service_start(struct patch_service *service);

/* Whether it has met a ggml that it could not hook. `service` may be NULL. */
bool patch_service_has_declined(const struct patch_service *service);

#endif
