/* The list of commands, and how they speak to the user. */
#include "tool/cli/commands.h"

#include <stdio.h>

#include "tool/base/unicode.h"

const struct command *const commands[] = {&record_command, &report_command, &top_command,
                                          &check_command,  &replay_command, &diff_command,
                                          &bench_command,  &tune_command,   &suite_command,
                                          &export_command, &doctor_command, NULL};

/* Allocates nothing, since the message may be that there is no memory. */
void complain(const char *message)
{
    fputs("sonde: ", stderr);
    for (struct text rest = text_of(message); rest.size > 0;) {
        const char *start = rest.bytes;
        int32_t character = utf8_take(&rest);
        if (character == '\n')
            fputs("\n       ", stderr);
        else if (is_control(character))
            putc('?', stderr);
        else
            fwrite(start, 1, (size_t)(rest.bytes - start), stderr);
    }
    putc('\n', stderr);
}
