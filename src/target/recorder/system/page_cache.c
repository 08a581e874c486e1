/* sonde_load_file(): how much of a file is in the page cache, found without reading any of it. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "target/recorder/recorder.h"

/* A larger file than these cover is sampled at even steps, so that the check takes milliseconds. */
enum {
    WINDOW_PAGES = 128,
    MOST_WINDOWS = 512
};

/* To anyone else, mincore() says that all pages are there. */
static bool may_ask(const char *path, const struct stat *status)
{
    return status->st_uid == geteuid() || faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0;
}

static void check_pages(char *mapping, struct model_file_event *file)
{
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t window = WINDOW_PAGES * page;
    uint64_t step = ((file->bytes - 1) / window / MOST_WINDOWS + 1) * window;
    uint64_t checked = 0;
    uint64_t cached = 0;
    for (uint64_t start = 0; start < file->bytes; start += step) {
        unsigned char pages[WINDOW_PAGES];
        uint64_t size = MIN(window, file->bytes - start);
        if (mincore(mapping + start, size, pages) != 0)
            return;
        checked += size;
        for (uint64_t at = 0; at < size; at += page)
            cached += pages[at / page] & 1 ? MIN(page, size - at) : 0;
    }
    file->checked = (int64_t)checked;
    file->cached = (int64_t)cached;
}

void sonde_load_file(const char *path)
{
    if (!SONDE_RECORDING() || !path)
        return;
    OWN_WORK();
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return;
    struct model_file_event file = {(uint64_t)status.st_size, UNKNOWN, UNKNOWN};
    int descriptor = may_ask(path, &status) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor >= 0) {
        char *mapping = mmap(NULL, file.bytes, PROT_NONE, MAP_SHARED, descriptor, 0);
        close(descriptor);
        if (mapping != MAP_FAILED) {
            check_pages(mapping, &file);
            munmap(mapping, file.bytes);
        }
    }
    recorder_emit(EVENT_MODEL_FILE, recorder_path(text_of(path)), &file);
}
