/* sonde_ggml_attach() reaches the ggml probe, if `sonde record` has loaded it. */
#include <dlfcn.h>

#define SONDE_GGML_DECLARATIONS_ONLY
#include <sonde/ggml.h>

#include "target/recorder/recorder.h"

bool sonde_ggml_attach_with(const sonde_ggml_function *functions, size_t count,
                            sonde_ggml_callback *callback, void **user_data)
{
    if (!SONDE_RECORDING() || !callback || !user_data)
        return false;
    __typeof__(sonde_ggml_attach_with) *attach = dlsym(RTLD_DEFAULT, "sonde_probe_ggml_attach");
    return attach && attach(functions, count, callback, user_data);
}
