/* Reads symbol tables and DWARF with libdw. */
#include "tool/symbols/symbols.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <unistd.h>

#include "tool/base/map.h"
#include "tool/symbols/debug_file.h"
#include "tool/symbols/demangle.h"

struct function {
    uint64_t start;
    uint64_t size;
    const char *name;
};

struct object_file {
    struct symbols *owner;
    const char *path;
    const char *build_id;
    bool was_tried;
    Dwfl *session;
    Dwfl_Module *module;               /* NULL if it cannot be used */
    VECTOR(struct function) functions; /* by address: libdw would search them all each time */
    struct map addresses;              /* that have been asked about */
    VECTOR(symbol_list) answers;
};

struct symbols {
    struct map keys;
    VECTOR(struct object_file *) files;
    const char *missing;
};

struct symbols *symbols_new(void)
{
    return NEW(struct symbols);
}

const char *symbols_missing(const struct symbols *symbols)
{
    return symbols->missing;
}

struct object_file *symbols_file(struct symbols *symbols, struct text path, struct text build_id)
{
    char *key = format("%.*s %.*s", (int)build_id.size, build_id.bytes, (int)path.size, path.bytes);
    struct object_file **file =
        vector_at(&symbols->files, map_number(&symbols->keys, text_of(key)));
    release(key);
    if (!*file) {
        *file = NEW(struct object_file);
        **file = (struct object_file){symbols, text_copy(path).bytes, text_copy(build_id).bytes};
    }
    return *file;
}

static int find_debug_file(Dwfl_Module *module, void **user_data, const char *name, Dwarf_Addr base,
                           const char *path, const char *link, GElf_Word checksum, char **found)
{
    const struct object_file *file = *user_data;
    bool is_shared_part = link && !checksum; /* of several debug files */
    return is_shared_part ? open_regular(link) : debug_file_open(file->path, file->build_id, link);
}

static const char *build_id_of(const struct object_file *file)
{
    const unsigned char *bytes = NULL;
    GElf_Addr address = 0;
    int size = dwfl_module_build_id(file->module, &bytes, &address);
    string_builder digits = {0};
    for (int i = 0; i < size; i++)
        append_format(&digits, "%02x", bytes[i]);
    return built(&digits).bytes;
}

static int by_start(const void *a, const void *b)
{
    return ORDER(((const struct function *)a)->start, ((const struct function *)b)->start);
}

static void list_functions(struct object_file *file)
{
    for (int i = 1, count = dwfl_module_getsymtab(file->module); i < count; i++) {
        GElf_Sym entry;
        GElf_Addr start = 0;
        const char *name =
            dwfl_module_getsym_info(file->module, i, &entry, &start, NULL, NULL, NULL);
        if (name && GELF_ST_TYPE(entry.st_info) == STT_FUNC && entry.st_size > 0)
            *vector_push(&file->functions) = (struct function){start, entry.st_size, name};
    }
    vector_sort(&file->functions, by_start);
}

static int by_address(const void *address, const void *item)
{
    const struct function *function = item;
    uint64_t sought = *(const uint64_t *)address;
    return sought < function->start ? -1 : sought - function->start >= function->size;
}

static void close_file(void *file)
{
    dwfl_end(((struct object_file *)file)->session);
}

static void open_file(struct object_file *file)
{
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_debug_file};
    file->was_tried = true;
    file->session = dwfl_begin(&callbacks);
    defer(close_file, file);
    int descriptor = file->session ? open_regular(file->path) : -1;
    if (descriptor >= 0) {
        file->module = dwfl_report_elf(file->session, file->path, file->path, descriptor, 0, true);
        dwfl_report_end(file->session, NULL, NULL);
        if (!file->module)
            close(descriptor);
    }
    void **user_data = NULL;
    if (file->module && dwfl_module_info(file->module, &user_data, 0, 0, 0, 0, 0, 0))
        *user_data = file;
    if (!file->module || !starts_with(build_id_of(file), file->build_id)) {
        file->module = NULL;
        file->owner->missing = file->path;
    } else {
        file->build_id = build_id_of(file);
        list_functions(file);
    }
}

/* clang writes no table of its units' addresses, which libdw would go by. */
static Dwarf_Die *unit_at(Dwfl_Module *module, uint64_t address, Dwarf_Addr *bias)
{
    Dwarf_Die *unit = dwfl_module_addrdie(module, address, bias);
    if (unit && dwarf_haspc(unit, address - *bias) > 0)
        return unit;
    unit = NULL;
    while ((unit = dwfl_module_nextcu(module, unit, bias)) &&
           dwarf_haspc(unit, address - *bias) <= 0)
        ;
    return unit;
}

static const char *name_of(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    const char *name =
        dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
    name = name ? name : dwarf_diename(function);
    return name ? short_name(name) : NULL;
}

static Dwarf_Word number_of(Dwarf_Die *entry, unsigned which)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr(entry, which, &attribute), &number);
    return number;
}

/* Adds the functions that are inlined at an address, and leaves `symbol` at the outermost call. */
static void add_inlined(Dwarf_Die *unit, uint64_t address, struct symbol *symbol, symbol_list *list)
{
    Dwarf_Die *scopes = NULL;
    Dwarf_Files *files = NULL;
    if (dwarf_getsrcfiles(unit, &files, NULL) != 0 || dwarf_getscopes(unit, address, &scopes) <= 0)
        return;
    Dwarf_Die innermost = scopes[0];
    free(scopes);
    int count = dwarf_getscopes_die(&innermost, &scopes);
    if (count > 0)
        defer(free, scopes);
    for (int i = 0; i < count && dwarf_tag(&scopes[i]) != DW_TAG_subprogram; i++) {
        if (dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
            continue;
        struct symbol inlined = *symbol;
        inlined.function = name_of(&scopes[i]);
        *vector_push(list) = inlined;
        symbol->file = dwarf_filesrc(files, number_of(&scopes[i], DW_AT_call_file), NULL, NULL);
        symbol->line = (int)number_of(&scopes[i], DW_AT_call_line);
    }
}

Dwfl_Module *symbols_module(struct object_file *file)
{
    if (!file->was_tried)
        open_file(file);
    return file->module;
}

const char *symbols_function(const struct object_file *file, uint64_t *address)
{
    const struct function *function =
        file->functions.count ? bsearch(address, file->functions.items, file->functions.count,
                                        sizeof *function, by_address)
                              : NULL;
    if (function)
        *address = function->start;
    return function ? function->name : NULL;
}

static void look_up(const struct object_file *file, struct symbol *symbol, symbol_list *list)
{
    const char *name = symbols_function(file, &(uint64_t){symbol->address});
    symbol->function = name ? short_name(name) : NULL;

    Dwarf_Addr bias = 0;
    Dwarf_Die *unit = unit_at(file->module, symbol->address, &bias);
    Dwarf_Line *line = unit ? dwarf_getsrc_die(unit, symbol->address - bias) : NULL;
    if (!line)
        return;
    symbol->file = dwarf_linesrc(line, NULL, NULL);
    dwarf_lineno(line, &symbol->line);
    add_inlined(unit, symbol->address - bias, symbol, list);
}

void symbols_at(struct object_file *file, uint64_t address, symbol_list *list)
{
    struct symbol symbol = {.module = file ? basename(file->path) : "?", .address = address};
    if (!file || !symbols_module(file)) {
        *vector_push(list) = symbol;
        return;
    }
    symbol_list *answer = vector_at(&file->answers, map_number_of(&file->addresses, address));
    if (answer->count == 0) {
        look_up(file, &symbol, answer);
        *vector_push(answer) = symbol;
    }
    vector_each (known, answer)
        *vector_push(list) = *known;
}
