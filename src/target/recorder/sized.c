/* Says that a struct was refused. */
#include "target/recorder/sized.h"

#include "target/recorder/recorder.h"

void sized_refuse(const char *type, atomic_bool *was_said)
{
    if (atomic_exchange(was_said, true))
        return;
    char message[160];
    snprintf(message, sizeof message, SIZED_REFUSAL ".", type);
    recorder_complain("sonde: %s %s\n", message, SIZED_ADVICE);
    recorder_notice("refused-struct", true, message, SIZED_ADVICE);
}
