/* JSON as trees, through Jansson. Like all else, they belong to the job that made them. */
#ifndef TOOL_BASE_DOCUMENT_H
#define TOOL_BASE_DOCUMENT_H

#include <jansson.h>
#include <stdio.h>

#include "tool/base/vector.h"

/* Once, before any tree is made. It holds for the whole process, so no library may call it. */
void documents_use_jobs(void);

/* null for NULL. Bytes that are not UTF-8 become U+FFFD. */
json_t *document_text(const char *string);

/* null for NaN and the infinities. */
json_t *document_number(double number);

/* These take NULL for the object, and give NULL or NaN unless the member is of that type. */
const char *member_text(const json_t *object, const char *key);
double member_number(const json_t *object, const char *key);

static inline void member_set(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value ? value : json_null());
}

#define document_each(item, array)                                                      \
    for (json_t *item = NULL, *const list_##item = (array), *once_##item = list_##item; \
         once_##item; once_##item = NULL)                                               \
        for (size_t at_##item = 0; (item = json_array_get(list_##item, at_##item)); at_##item++)

#define document_members(key, value, object)                                                      \
    for (const char *key = json_object_iter_key(json_object_iter(object)); key;                   \
         key = json_object_iter_key(json_object_iter_next(object, json_object_key_to_iter(key)))) \
        for (json_t *value = json_object_get(object, key); value; value = NULL)

/* The file appears whole or not at all. The second takes an array, and writes JSON Lines. */
void document_save(const char *path, const json_t *document);
void document_save_lines(const char *path, const json_t *items);

/* Runs `work` as a job of its own, and brings its tree out of that. NULL if the job failed. */
json_t *document_from_job(json_t *(*work)(void *context), void *context, struct failure *failure);

#endif
