/* Gives names and lines to addresses, from the files of a program. */
#ifndef TOOL_SYMBOLS_SYMBOLS_H
#define TOOL_SYMBOLS_SYMBOLS_H

#include "tool/base/vector.h"

struct symbols;
struct object_file;

struct symbol {
    const char *function; /* NULL if it is not known, like the file */
    const char *file;
    int line;
    const char *module; /* the program or library, without its folder */
    uint64_t address;
};

typedef VECTOR(struct symbol) symbol_list;

struct symbols *symbols_new(void);

/* It is opened on first use, and only trusted if it has that build id. */
struct object_file *symbols_file(struct symbols *symbols, struct text path, struct text build_id);

/* libdw's, at the file's own addresses. NULL if the file cannot be used. */
struct Dwfl_Module *symbols_module(struct object_file *file);

/* After that: the symbol that holds an address, which is moved to its start. NULL if none does. */
const char *symbols_function(const struct object_file *file, uint64_t *address);

/* Adds at least one: the function at an address of a file, and then those that it was inlined in.
 * `file` may be NULL. */
void symbols_at(struct object_file *file, uint64_t address, symbol_list *list);

/* The path of a file that was needed and could not be used, or NULL. */
const char *symbols_missing(const struct symbols *symbols);

#endif
