/* Names and lists the files of a recording that is made with --keep. */
#include "tool/trace/kept_folder.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/format/file.h"
#include "tool/base/files.h"

enum {
    DISK_BLOCK = 4096
};

const char *kept_folder_of(const char *path)
{
    char target[PATH_MAX] = {0};
    char *name = readlink(path, target, sizeof target - 1) > 0 ? strrchr(target, '/') : NULL;
    if (!name || !starts_with(name, "/events-"))
        return NULL;
    *name = '\0';
    if (!ends_with(text_of(target), KEPT_SUFFIX))
        return NULL;
    int lead = target[0] == '/' ? 0 : (int)(strlen(path) - strlen(basename(path)));
    return format("%.*s%s", lead, path, target);
}

const char *kept_link_to(const char *file)
{
    struct text folder = {file, strlen(file) - strlen(basename(file))};
    if (!ends_with(folder, KEPT_SUFFIX "/"))
        return NULL;
    const char *link = format("%.*s", (int)(folder.size - strlen(KEPT_SUFFIX "/")), file);
    return kept_folder_of(link) ? link : NULL;
}

const char *kept_events_path(const char *folder, uint64_t part)
{
    return format("%s/events-%" PRIu64 ".sonde", folder, part);
}

const char *kept_accounts_path(const char *folder, uint64_t first, uint64_t last)
{
    return format("%s/accounts-%" PRIu64 "-%" PRIu64 ".sonde", folder, first, last);
}

const char *kept_request_path(const char *folder, uint64_t request)
{
    return format("%s/request-%" PRIu64 ".sonde", folder, request);
}

/* A name counts only if it is the one that its numbers would be given. */
static void add_file(struct kept_folder *kept, const char *folder, const char *name)
{
    const char *dash = strchr(name, '-');
    if (!dash)
        return;
    struct kept_file file = {format("%s/%s", folder, name), strtoull(dash + 1, NULL, 10),
                             strtoull(strrchr(name, '-') + 1, NULL, 10)};
    struct stat status = {0}; /* one that has just gone is listed, so that a reader looks again */
    if (stat(file.path, &status) == 0 && !S_ISREG(status.st_mode))
        return;
    file.size = ((uint64_t)status.st_size + DISK_BLOCK - 1) / DISK_BLOCK * DISK_BLOCK;
    if (strcmp(file.path, kept_events_path(folder, file.first)) == 0)
        *vector_push(&kept->events) = file;
    else if (strcmp(file.path, kept_accounts_path(folder, file.first, file.last)) == 0)
        *vector_push(&kept->accounts) = file;
    else if (strcmp(file.path, kept_request_path(folder, file.first)) == 0)
        *vector_push(&kept->requests) = file;
}

static int by_age(const void *a, const void *b)
{
    const struct kept_file *left = a;
    const struct kept_file *right = b;
    return ORDER(left->first, right->first) ?: ORDER(left->last, right->last);
}

static void close_folder(void *context)
{
    DIR **entries = context;
    if (*entries)
        closedir(*entries);
    *entries = NULL;
}

struct kept_folder kept_folder_list(const char *folder)
{
    struct kept_folder kept = {0};
    DIR **entries = NEW(DIR *);
    defer(close_folder, entries);
    *entries = opendir(folder);
    if (!*entries)
        fail("cannot open %s, which holds the recording: %s", folder, strerror(errno));
    for (const struct dirent *entry = NULL; (entry = readdir(*entries));)
        add_file(&kept, folder, entry->d_name);
    close_folder(entries);
    vector_sort(&kept.events, by_age);
    vector_sort(&kept.requests, by_age);
    vector_sort(&kept.accounts, by_age);

    kept_files all = kept.accounts;
    kept.accounts = (kept_files){0};
    for (size_t i = 0; i < all.count; i++) {
        bool is_outdated = i + 1 < all.count && all.items[i + 1].first == all.items[i].first;
        *vector_push(is_outdated ? &kept.outdated : &kept.accounts) = all.items[i];
        kept.reduced = MAX(kept.reduced, all.items[i].last);
    }
    return kept;
}

/* A follower gets from one part to the next only through its end. */
static bool has_end(const char *path)
{
    struct block_header last = {0};
    struct text bytes = file_tail(path, sizeof last);
    memcpy(&last, bytes.bytes, bytes.size);
    return block_size(&last) > 0 && last.type == BLOCK_END;
}

const char *kept_part_to_follow(const char *folder, uint64_t size)
{
    kept_files parts = kept_folder_list(folder).events;
    if (parts.count == 0)
        return NULL;
    const struct kept_file *part = &parts.items[parts.count - 1];
    for (uint64_t behind = part->size; behind < size && part > parts.items &&
                                       part[-1].first + 1 == part->first && has_end(part[-1].path);
         behind += part->size)
        part--;
    return part->path;
}
