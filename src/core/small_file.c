/* The little text files of /proc and /sys. */
#include "core/small_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "core/quantity.h"

size_t small_file_read(const char *path, char *text, size_t capacity)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t size = file < 0 ? 0 : read(file, text, capacity - 1);
    if (file >= 0)
        close(file);
    text[MAX(size, 0)] = '\0';
    return (size_t)MAX(size, 0);
}

int64_t number_in(const char *text, unsigned skipped)
{
    static const char blanks[] = " \t";
    for (text += strspn(text, blanks); skipped > 0; skipped--) {
        text += strcspn(text, " \t\n");
        text += strspn(text, blanks);
    }
    return take_number(&text);
}

int64_t number_named(const char *text, const char *key)
{
    for (const char *at = text; (at = strstr(at, key)); at++) {
        if (at == text || at[-1] == '\n')
            return number_in(at + strlen(key), 0);
    }
    return -1;
}
