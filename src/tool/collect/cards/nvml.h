/* NVIDIA's cards, through the NVML that comes with their driver. */
#ifndef TOOL_COLLECT_CARDS_NVML_H
#define TOOL_COLLECT_CARDS_NVML_H

#include "tool/collect/cards/card.h"

struct nvml {
    void *library; /* NULL if there is none, or it found no driver */
    size_t count;
    struct nvml_card {
        void *handle;
        struct card_reading lasting; /* what need not be asked again */
    } cards[MOST_CARDS];
};

/* It may take seconds, where the driver must first wake the cards. */
void nvml_open(struct nvml *nvml);
struct card_reading nvml_read(struct nvml *nvml, size_t card);
void nvml_close(struct nvml *nvml);

#endif
