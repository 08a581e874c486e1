/* Adopts one copy of an observed library, or refuses it with one warning. */
#include "target/probes/interpose/library.h"

#include <pthread.h>
#include <stdio.h>

#include "target/probes/interpose/hook.h"
#include "target/probes/interpose/patched.h"
#include "target/recorder/recorder.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static enum library_state refuse(const struct library *library, const char *problem,
                                 const char *subject)
{
    char message[256];
    snprintf(message, sizeof message, "This version of %s is not recorded: %s%s.", library->name,
             problem, subject);
    recorder_notice("unknown-runtime", true, message,
                    "The program itself is not affected. Try a newer Sonde, or report this with "
                    "the runtime's version.");
    return LIBRARY_REFUSED;
}

/* The linker drops what a program does not call, but keeps all that a library exports. */
static enum library_state refuse_for_linker(const struct library *library, const char *function)
{
    char message[256];
    snprintf(message, sizeof message,
             "The %s that the program links statically is not recorded: it lacks %s, which the "
             "linker may have left out.",
             library->name, function);
    recorder_notice("static-ggml", true, message, PATCH_KEEP_FUNCTIONS);
    return LIBRARY_REFUSED;
}

static enum library_state import_all(struct library *library, symbol_finder *find,
                                     const void *context)
{
    for (const struct import *import = library->imports; import->name; import++) {
        void *symbol = find(context, import->name);
        memcpy(import->slot, &symbol, sizeof symbol);
        if (!symbol && !import->optional)
            return patched_holds(context) ? refuse_for_linker(library, import->name)
                                          : refuse(library, "it lacks ", import->name);
    }
    const char *problem = library->check ? library->check() : NULL;
    return problem ? refuse(library, problem, "") : LIBRARY_USABLE;
}

bool library_adopt(struct library *library, symbol_finder *find, const void *context)
{
    if (!SONDE_RECORDING())
        return false;
    pthread_mutex_lock(&lock);
    if (library->state == LIBRARY_UNSEEN)
        library->state = import_all(library, find, context);
    bool usable = library->state == LIBRARY_USABLE;
    pthread_mutex_unlock(&lock);

    void *adopted = NULL;
    memcpy(&adopted, library->imports[0].slot, sizeof adopted);
    if (usable && adopted != find(context, library->imports[0].name)) {
        char message[128];
        snprintf(message, sizeof message,
                 "The program holds a second copy of %s, which is not recorded.", library->name);
        recorder_notice("second-runtime", true, message,
                        "Sonde follows the copy that is called first.");
        return false;
    }
    return usable;
}

bool library_decide(struct library *library, const void *function)
{
    if (!SONDE_RECORDING() || library->verdicts[COUNT_OF(library->verdicts) - 1])
        return false;
    bool observed = library_adopt(library, symbol_near, function);
    uintptr_t verdict = (uintptr_t)function << 1 | observed;
    for (size_t i = 0; i < COUNT_OF(library->verdicts); i++) {
        uintptr_t found = 0;
        if (atomic_compare_exchange_strong(&library->verdicts[i], &found, verdict) ||
            found == verdict)
            break;
    }
    return observed;
}
