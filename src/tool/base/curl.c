/* Loads libcurl. */
#include "tool/base/curl.h"

#include <dlfcn.h>

#include "tool/base/job.h"

struct curl_calls curl;

void curl_load(const char *purpose)
{
    void *library = dlopen("libcurl.so.4", RTLD_NOW);
    library = library ? library : dlopen("libcurl-gnutls.so.4", RTLD_NOW);
    if (!library)
        fail("%s takes libcurl.so.4, which this system lacks; install libcurl4", purpose);
#define FIND(name) curl.name = dlsym(library, "curl_" #name);
    CURL_CALLS(FIND)
}

struct curl_slist *with_header(struct curl_slist *rest, const char *key, const char *value)
{
    struct curl_slist *first = NEW(struct curl_slist);
    *first = (struct curl_slist){format("%s: %s", key, value), rest};
    return first;
}
