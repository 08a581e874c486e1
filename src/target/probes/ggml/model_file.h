/* What a GGUF file holds: its metadata, and its weights as they are stored. */
#ifndef TARGET_PROBES_GGML_MODEL_FILE_H
#define TARGET_PROBES_GGML_MODEL_FILE_H

#include "target/probes/ggml/gguf.h"

/* ggml's own, or NULL. */
block_decoder *type_decoder(int type);

/* Under --tensors, records the metadata and a hash of each weight. `neighbour` is a function of a
 * library that links ggml, whose reader is used. Only for a file that has been loaded, since that
 * reader complains aloud. */
void model_file_describe(const void *neighbour, const char *path, uint32_t model);

/* One encoder of a file that holds a model's encoders. What it does not say is 0 or empty. */
struct encoder_outline {
    char name[96];
    char architecture[64];
    char type[16]; /* that most of its bytes have */
    int64_t layers;
    int64_t hidden;
    int64_t heads;
    int64_t parameters;
    int64_t bytes;
};

/* Only the type, the parameters and the bytes, of all its weights. */
struct encoder_outline model_file_weights(const struct gguf_file *file);

/* `kind` is "vision" or "audio". It `is_alone` if the file has no other. As above for the rest. */
struct encoder_outline model_file_outline(const void *neighbour, const char *path, const char *kind,
                                          bool is_alone);

#endif
