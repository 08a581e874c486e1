/* A program or a library, as its file shows it: its functions and their machine code. */
#ifndef TOOL_PATCH_OBJECT_H
#define TOOL_PATCH_OBJECT_H

#include <libelf.h>

#include "tool/base/map.h"

struct function {
    uint64_t address;
    uint64_t size;
    const char *name;
    bool is_exported;
    bool is_static; /* as far as the symbol table tells that from hidden */
};

struct segment {
    uint64_t address;
    struct text bytes;
    bool is_code;
};

struct object {
    const char *path;
    Elf *elf;
    unsigned machine;
    bool is_program;
    VECTOR(struct segment) segments;
    struct text dynamic_names;

    /* From object_list_functions(). */
    VECTOR(struct function) functions; /* by address, with all their aliases */
    struct map imports;                /* the names that it has the loader look up */
    bool has_all_symbols;              /* and not only those that it exports */
    bool is_by_clang;
    bool has_lto; /* ggml's or llama.cpp's code went through link-time optimization */
};

/* NULL unless it is a 64-bit ELF file. It is mapped, so the descriptor may then be closed. */
struct object *object_open(int file, const char *path);

/* From its symbol table, or that of its debug file. Lists none if no name there is ggml's. */
void object_list_functions(struct object *object);

/* From there to the end of the segment. Empty if the file has nothing at that address. */
struct text object_bytes(const struct object *object, uint64_t address);

bool object_is_code(const struct object *object, uint64_t address);

/* The function that holds an address, or NULL. */
const struct function *object_function_at(const struct object *object, uint64_t address);

/* Whether a short section of constants holds this text. */
bool object_has_constant(const struct object *object, const char *text);

/* Whether it is a Go program, and this text is in what Go has noted of its build. */
bool object_has_go_build_info(const struct object *object, const char *text);

#endif
