/* Finds a model's names in Ollama's store, which looks like this:
 *
 *     blobs/sha256-HEX                      the weights, which are all that a runner is told
 *     manifests/HOST/NAMESPACE/MODEL/TAG    JSON that lists "sha256:HEX" among its layers
 */
#include "target/probes/ollama/names.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "core/small_file.h"
#include "target/recorder/own_work.h"

enum {
    DIGEST_DIGITS = 64,
    MOST_NAMES = 3,
    MANIFEST_SIZE = 16 << 10 /* a layer takes some 200 bytes of it */
};

static const char BLOB[] = "/blobs/sha256-";

bool ollama_is_parent(void)
{
    OWN_WORK();
    char path[32];
    char name[32];
    snprintf(path, sizeof path, "/proc/%d/comm", getppid());
    return small_file_read(path, name, sizeof name) > 0 && starts_with(name, "ollama");
}

static bool lists_blob(const char *manifest, const char *digest)
{
    char text[MANIFEST_SIZE];
    return small_file_read(manifest, text, sizeof text) > 0 && strstr(text, digest);
}

static const char *without(const char *text, const char *prefix)
{
    return starts_with(text, prefix) ? text + strlen(prefix) : text;
}

/* `manifest` is HOST/NAMESPACE/MODEL/TAG. Ollama leaves its own host and namespace out. */
static void append_name(char *name, size_t capacity, const char *manifest)
{
    const char *own = without(manifest, "registry.ollama.ai/");
    own = own == manifest ? own : without(own, "library/");
    const char *tag = strrchr(own, '/');
    size_t size = strlen(name);
    if (tag)
        snprintf(name + size, capacity - size, "%s%.*s:%s", size ? " or " : "", (int)(tag - own),
                 own, tag + 1);
}

/* The store's own path is no pattern. Returns false if it does not fit. */
static bool pattern_of_manifests(struct text store, char pattern[PATH_MAX])
{
    static const char rest[] = "/manifests/*/*/*/*";
    if (2 * store.size + sizeof rest > PATH_MAX)
        return false;
    for (size_t i = 0; i < store.size; i++) {
        if (strchr("*?[\\", store.bytes[i]))
            *pattern++ = '\\';
        *pattern++ = store.bytes[i];
    }
    memcpy(pattern, rest, sizeof rest);
    return true;
}

bool ollama_name_model(const char *path, char *name, size_t capacity)
{
    OWN_WORK();
    size_t length = path ? strlen(path) : 0;
    if (length < strlen(BLOB) + DIGEST_DIGITS)
        return false;
    struct text store = {path, length - strlen(BLOB) - DIGEST_DIGITS};
    char pattern[PATH_MAX];
    glob_t found;
    if (!starts_with(path + store.size, BLOB) || !pattern_of_manifests(store, pattern) ||
        glob(pattern, 0, NULL, &found) != 0)
        return false;
    size_t count = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (!lists_blob(found.gl_pathv[i], path + length - DIGEST_DIGITS))
            continue;
        if (count++ == 0)
            name[0] = '\0';
        if (count <= MOST_NAMES)
            append_name(name, capacity, found.gl_pathv[i] + store.size + strlen("/manifests/"));
    }
    globfree(&found);
    if (count > MOST_NAMES)
        snprintf(name + strlen(name), capacity - strlen(name), " or %zu more", count - MOST_NAMES);
    return count > 0;
}
