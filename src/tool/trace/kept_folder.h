/* The files of a recording that is made with --keep. docs/format.md describes them.
 *
 *     NAME                              a link to the newest part
 *     NAME.kept/events-12.sonde         a part: all events of some time
 *     NAME.kept/accounts-1-10.sonde     what is left of parts 1 to 10
 *     NAME.kept/request-734.sonde       the events around a slow request
 *
 * A file gets its name only once it can be read, and so a kill at any moment leaves a valid set. */
#ifndef TOOL_TRACE_KEPT_FOLDER_H
#define TOOL_TRACE_KEPT_FOLDER_H

#include "tool/base/vector.h"

#define KEPT_SUFFIX ".kept"

struct kept_file {
    const char *path;
    uint64_t first; /* the number of a part or of a request */
    uint64_t last;
    uint64_t size; /* on the disk */
};

typedef VECTOR(struct kept_file) kept_files;

/* Each list has the oldest first. */
struct kept_folder {
    kept_files accounts;
    kept_files events;
    kept_files requests;
    kept_files outdated; /* accounts that a longer file holds too */
    uint64_t reduced;    /* the last part that has accounts, or 0 */
};

/* NULL unless `path` is the link of such a recording. */
const char *kept_folder_of(const char *path);

/* The link beside the folder that holds this file, or NULL. */
const char *kept_link_to(const char *file);

struct kept_folder kept_folder_list(const char *folder);

/* Where a follower begins, so as to have about `size` bytes of events behind it. NULL without any.
 */
const char *kept_part_to_follow(const char *folder, uint64_t size);

const char *kept_events_path(const char *folder, uint64_t part);
const char *kept_accounts_path(const char *folder, uint64_t first, uint64_t last);
const char *kept_request_path(const char *folder, uint64_t request);

#endif
