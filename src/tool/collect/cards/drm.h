/* AMD's and Intel's cards, through the files that their kernel drivers keep. */
#ifndef TOOL_COLLECT_CARDS_DRM_H
#define TOOL_COLLECT_CARDS_DRM_H

#include <limits.h>

#include "tool/collect/cards/card.h"

struct drm {
    size_t count;
    struct drm_card {
        char folder[PATH_MAX];
        char hwmon[PATH_MAX]; /* empty if it has none */
        struct card_reading lasting;
    } cards[MOST_CARDS];
};

/* `folder` is /sys/class/drm. */
void drm_open(struct drm *drm, const char *folder);
struct card_reading drm_read(const struct drm *drm, size_t index);

#endif
