/* For programs that link ggml statically, in a way that `sonde record` cannot hook.
 * See docs/llama-cpp.md. */
#ifndef SONDE_GGML_H
#define SONDE_GGML_H

#include <sonde/base.h>

struct ggml_tensor;
typedef bool (*sonde_ggml_callback)(struct ggml_tensor *tensor, bool ask, void *user_data);

/* These two serve sonde_ggml_attach(). */
typedef struct sonde_ggml_function {
    const char *name;
    void (*address)(void);
} sonde_ggml_function;

SONDE_DECLARATIONS_BEGIN
SONDE_API bool sonde_ggml_attach_with(const sonde_ggml_function *functions, size_t count,
                                      sonde_ggml_callback *callback, void **user_data)
    SONDE_OR(false);
SONDE_DECLARATIONS_END

#ifndef SONDE_GGML_DECLARATIONS_ONLY
#include <ggml-backend.h>

/* Times every node through ggml's eval callback. Pass the callback that you would have set, NULL
 * or your own, and then set what comes back; yours is still called.
 *
 *     sonde_ggml_attach(&params.cb_eval, &params.cb_eval_user_data);
 *
 * Returns false, and changes nothing, unless the program runs under `sonde record`. */
static inline bool sonde_ggml_attach(sonde_ggml_callback *callback, void **user_data)
{
/* clang-format off */
#define SONDE_GGML_FUNCTION_(name) {#name, (void (*)(void))name}
    /* clang-format on */
    const sonde_ggml_function functions[] = {
        SONDE_GGML_FUNCTION_(ggml_tensor_overhead),
        SONDE_GGML_FUNCTION_(ggml_get_name),
        SONDE_GGML_FUNCTION_(ggml_op_desc),
        SONDE_GGML_FUNCTION_(ggml_op_name),
        SONDE_GGML_FUNCTION_(ggml_type_name),
        SONDE_GGML_FUNCTION_(ggml_type_size),
        SONDE_GGML_FUNCTION_(ggml_blck_size),
        SONDE_GGML_FUNCTION_(ggml_backend_buffer_name),
        SONDE_GGML_FUNCTION_(ggml_backend_buffer_get_usage),
    };
#undef SONDE_GGML_FUNCTION_
    return sonde_ggml_attach_with(functions, sizeof functions / sizeof *functions, callback,
                                  user_data);
}
#endif

#endif
