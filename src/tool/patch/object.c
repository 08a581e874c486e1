/* Reads a program's symbols and segments with libelf. */
#include "tool/patch/object.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <unistd.h>

#include "tool/dialect/runtime_symbols.h"
#include "tool/symbols/debug_file.h"

/* A program waits while its constants are searched. ggml's take well under a megabyte. */
static const size_t MOST_CONSTANTS = 32 << 20;

static void end_elf(void *elf)
{
    elf_end(elf);
}

static Elf *open_elf(int file)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(file, ELF_C_READ_MMAP, NULL);
    if (elf)
        defer(end_elf, elf);
    return elf && elf_cntl(elf, ELF_C_FDREAD) == 0 && gelf_getclass(elf) == ELFCLASS64 ? elf : NULL;
}

static struct text bytes_of(Elf_Scn *section)
{
    Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
    return data && data->d_buf ? (struct text){data->d_buf, data->d_size} : text_of("");
}

static Elf_Scn *section_named(Elf *elf, const char *wanted)
{
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (name && header.sh_type != SHT_NOBITS && strcmp(name, wanted) == 0)
            return section;
    }
    return NULL;
}

static bool holds(struct text bytes, const char *text)
{
    return memmem(bytes.bytes, bytes.size, text, strlen(text)) != NULL;
}

struct object *object_open(int file, const char *path)
{
    Elf *elf = open_elf(file);
    GElf_Ehdr header;
    size_t size = 0;
    const char *image = elf && gelf_getehdr(elf, &header) ? elf_rawfile(elf, &size) : NULL;
    if (!image)
        return NULL;
    struct object *object = NEW(struct object);
    *object = (struct object){.path = path,
                              .elf = elf,
                              .machine = header.e_machine,
                              .dynamic_names = bytes_of(section_named(elf, ".dynstr"))};
    GElf_Phdr part;
    for (int i = 0; i < header.e_phnum && gelf_getphdr(elf, i, &part); i++) {
        object->is_program |= part.p_type == PT_INTERP;
        if (part.p_type == PT_LOAD && part.p_offset <= size &&
            part.p_filesz <= size - part.p_offset)
            *vector_push(&object->segments) = (struct segment){
                part.p_vaddr, {image + part.p_offset, part.p_filesz}, part.p_flags & PF_X};
    }
    return object;
}

static const char *build_id_of(Elf *elf)
{
    const void *bytes = NULL;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
    string_builder digits = {0};
    for (ssize_t i = 0; i < size; i++)
        append_format(&digits, "%02x", ((const unsigned char *)bytes)[i]);
    return built(&digits).bytes;
}

/* With the symbols of another build, the wrong code would be patched. */
static Elf *debug_file_of(const struct object *object)
{
    const char *id = build_id_of(object->elf);
    if (!id[0])
        return NULL;
    int file =
        debug_file_open(object->path, id, dwelf_elf_gnu_debuglink(object->elf, &(GElf_Word){0}));
    if (file < 0)
        return NULL;
    Elf *elf = open_elf(file);
    close(file);
    return elf && strcmp(build_id_of(elf), id) == 0 ? elf : NULL;
}

struct symbol_table {
    Elf *elf;
    Elf_Data *entries; /* NULL if there is no such table */
    size_t names;
};

static struct symbol_table table_named(Elf *elf, const char *name)
{
    Elf_Scn *section = elf ? section_named(elf, name) : NULL;
    GElf_Shdr header;
    return section && gelf_getshdr(section, &header)
               ? (struct symbol_table){elf, elf_getdata(section, NULL), header.sh_link}
               : (struct symbol_table){0};
}

/* Returns its name, or NULL past the end. */
static const char *symbol_at(const struct symbol_table *table, size_t index, GElf_Sym *symbol)
{
    if (!table->entries || index > INT32_MAX || !gelf_getsym(table->entries, (int)index, symbol))
        return NULL;
    const char *name = elf_strptr(table->elf, table->names, symbol->st_name);
    return name ? name : "";
}

static void list_imports(struct object *object, const struct symbol_table *dynamic)
{
    static const char *const sections[] = {".rela.plt", ".rela.dyn"};
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        Elf_Scn *section = section_named(object->elf, sections[i]);
        Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
        GElf_Rela relocation;
        for (int k = 0; data && gelf_getrela(data, k, &relocation); k++) {
            const char *name = symbol_at(dynamic, GELF_R_SYM(relocation.r_info), &(GElf_Sym){0});
            map_number(&object->imports, text_of(name));
        }
    }
}

static bool is_defined_function(const GElf_Sym *symbol)
{
    return GELF_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF;
}

/* Local symbols follow the name of their source file. GNU ld puts those that it has made local
 * itself last, under an empty name, which gcc's link-time optimizer leaves too. */
static void add_functions(struct object *object, const struct symbol_table *table,
                          const struct map *exported)
{
    const char *source = "";
    bool has_nameless_source = false;
    GElf_Sym symbol;
    const char *name = NULL;
    for (size_t i = 0; (name = symbol_at(table, i, &symbol)); i++) {
        if (GELF_ST_TYPE(symbol.st_info) == STT_FILE) {
            object->has_lto |= has_nameless_source;
            source = name;
        }
        if (!is_defined_function(&symbol))
            continue;
        bool is_local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL;
        if (is_runtime_function(name)) {
            has_nameless_source |= is_local && !source[0];
            object->has_lto |= strstr(name, ".lto_priv") || strstr(name, ".llvm.") ||
                               (is_local && (strcmp(source, "ld-temp.o") == 0 ||
                                             strcmp(source, "<artificial>") == 0));
        }
        *vector_push(&object->functions) = (struct function){
            symbol.st_value, MIN(symbol.st_size, object_bytes(object, symbol.st_value).size), name,
            !is_local && map_holds(exported, text_of(name)),
            is_local && source[0] && GELF_ST_VISIBILITY(symbol.st_other) == STV_DEFAULT};
    }
}

static int by_address(const void *a, const void *b)
{
    const struct function *first = a, *second = b;
    return first->address != second->address ? ORDER(first->address, second->address)
                                             : ORDER(first->size, second->size);
}

void object_list_functions(struct object *object)
{
    struct symbol_table dynamic = table_named(object->elf, ".dynsym");
    struct symbol_table whole = table_named(object->elf, ".symtab");
    if (!whole.entries)
        whole = table_named(debug_file_of(object), ".symtab");
    object->has_all_symbols = whole.entries != NULL;
    const struct symbol_table *table = whole.entries ? &whole : &dynamic;
    if (!table->entries || !holds(bytes_of(elf_getscn(table->elf, table->names)), GGML_PREFIX))
        return;

    struct map exported = {0};
    GElf_Sym symbol;
    const char *name = NULL;
    for (size_t i = 0; (name = symbol_at(&dynamic, i, &symbol)); i++) {
        if (is_defined_function(&symbol))
            map_number(&exported, text_of(name));
    }
    add_functions(object, table, &exported);
    vector_sort(&object->functions, by_address);
    list_imports(object, &dynamic);
    object->is_by_clang = holds(bytes_of(section_named(table->elf, ".comment")), "clang");
}

struct text object_bytes(const struct object *object, uint64_t address)
{
    vector_each (segment, &object->segments) {
        if (address - segment->address < segment->bytes.size)
            return text_after(segment->bytes, address - segment->address);
    }
    return text_of("");
}

bool object_is_code(const struct object *object, uint64_t address)
{
    vector_each (segment, &object->segments) {
        if (address - segment->address < segment->bytes.size)
            return segment->is_code;
    }
    return false;
}

const struct function *object_function_at(const struct object *object, uint64_t address)
{
    size_t low = 0;
    for (size_t high = object->functions.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (object->functions.items[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct function *last = low > 0 ? &object->functions.items[low - 1] : NULL;
    return last && address - last->address < MAX(last->size, 1) ? last : NULL;
}

bool object_has_constant(const struct object *object, const char *text)
{
    struct text constants = bytes_of(section_named(object->elf, ".rodata"));
    return constants.size <= MOST_CONSTANTS && holds(constants, text);
}

bool object_has_go_build_info(const struct object *object, const char *text)
{
    return holds(bytes_of(section_named(object->elf, ".go.buildinfo")), text);
}
