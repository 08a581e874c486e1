/* libcurl. It is loaded only when it is needed: linking it would slow every start of Sonde. */
#ifndef TOOL_BASE_CURL_H
#define TOOL_BASE_CURL_H

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

/* clang-format off */
#define CURL_CALLS(X) \
    X(easy_init) X(easy_setopt) X(easy_perform) X(easy_getinfo) X(easy_strerror) X(easy_cleanup) \
    X(multi_init) X(multi_add_handle) X(multi_perform) X(multi_poll) X(multi_info_read) \
    X(multi_remove_handle) X(multi_cleanup)
/* clang-format on */

extern struct curl_calls {
#define DECLARE(name) __typeof__(curl_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
    CURL_CALLS(DECLARE)
#undef DECLARE
} curl;

/* Fails without the library. `purpose` begins that message. */
void curl_load(const char *purpose);

/* The list belongs to the job. An empty value leaves out a header that libcurl would add. */
struct curl_slist *with_header(struct curl_slist *rest, const char *key, const char *value);

#endif
