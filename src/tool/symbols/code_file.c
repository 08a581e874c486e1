/* Names come from symbol tables alone, so an inlined function counts as the one that holds it. */
#include "tool/symbols/code_file.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tool/base/map.h"
#include "tool/symbols/demangle.h"
#include "tool/symbols/symbols.h"

/* These bound the memory. Past them, code has no name of its own or is looked up each time. */
enum {
    MOST_FILES = 1 << 14,
    MOST_OPEN_FILES = 256,
    MOST_FUNCTIONS = 1 << 17,
    MOST_SITES = 1 << 18
};

static const char VDSO[] = "[vdso]";

/* What tells a file from one that took its place. */
struct file_version {
    uint64_t inode;
    int64_t size;
    int64_t modified;
};

struct code_file {
    struct code_files *all;
    const char *path;
    struct file_version version;
    bool was_tried;
    struct object_file *object; /* NULL if it cannot be used */
    Elf *elf;
    Dwarf_CFI *tables;
    struct map offsets;
    VECTOR(struct code_site) sites;
    struct map starts;
    VECTOR(const struct code_function *) functions;
};

struct code_files {
    struct map file_keys;
    VECTOR(struct code_file *) files;
    struct map function_keys;
    VECTOR(struct code_function *) functions;
    size_t open_files;
    size_t sites;
    string_builder key;
};

struct code_files *code_files_new(void)
{
    struct code_files *files = NEW(struct code_files);
    code_function_named(files, "(further functions)", "");
    return files;
}

const struct code_function *code_function_named(struct code_files *files, const char *name,
                                                const char *library)
{
    files->key.count = 0;
    append(&files->key, (struct text){library, strlen(library) + 1});
    append(&files->key, text_of(name));
    if (files->functions.count == MOST_FUNCTIONS &&
        !map_holds(&files->function_keys, built(&files->key)))
        return files->functions.items[0];
    uint32_t number = map_number(&files->function_keys, built(&files->key));
    if (number == files->functions.count) {
        const char *kept = files->function_keys.keys.items[number].bytes;
        struct code_function *function = NEW(struct code_function);
        *function = (struct code_function){kept + strlen(kept) + 1, kept, number};
        *vector_push(&files->functions) = function;
    }
    return files->functions.items[number];
}

static struct file_version version_of(const char *path)
{
    struct stat status;
    if (path[0] != '/' || stat(path, &status) != 0)
        return (struct file_version){0};
    return (struct file_version){status.st_ino, status.st_size, status.st_mtime};
}

struct code_file *code_file_at(struct code_files *files, const char *path)
{
    struct file_version version = version_of(path);
    files->key.count = 0;
    append(&files->key, (struct text){(const char *)&version, sizeof version});
    append(&files->key, text_of(path));
    if (files->files.count == MOST_FILES && !map_holds(&files->file_keys, built(&files->key)))
        return NULL;
    uint32_t number = map_number(&files->file_keys, built(&files->key));
    if (number == files->files.count) {
        struct code_file *file = NEW(struct code_file);
        *file = (struct code_file){
            files, files->file_keys.keys.items[number].bytes + sizeof version, version};
        *vector_push(&files->files) = file;
    }
    return files->files.items[number];
}

static void close_descriptor(void *descriptor)
{
    close(*(int *)descriptor);
}

/* The kernel maps the same one into every process, and so into this one. */
static const char *copy_vdso(void)
{
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR); /* NOLINT(*-to-ptr) */
    int *copy = NEW(int);
    *copy = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    if (*copy < 0)
        return VDSO;
    defer(close_descriptor, copy);
    size_t size = image->e_shoff + (size_t)image->e_shnum * image->e_shentsize;
    return write(*copy, image, size) > 0 ? format("/proc/self/fd/%d", *copy) : VDSO;
}

static void open_file(struct code_file *file)
{
    file->was_tried = true;
    struct file_version now = version_of(file->path);
    if (memcmp(&now, &file->version, sizeof now) != 0 || file->all->open_files == MOST_OPEN_FILES)
        return;
    const char *path = strcmp(file->path, VDSO) == 0 ? copy_vdso() : file->path;
    struct object_file *object = symbols_file(symbols_new(), text_of(path), text_of(""));
    Dwfl_Module *module = path[0] == '/' ? symbols_module(object) : NULL;
    if (!module)
        return;
    Dwarf_Addr bias = 0; /* which stays 0: the module lies at the file's own addresses */
    file->all->open_files++;
    file->object = object;
    file->elf = dwfl_module_getelf(module, &bias);
    file->tables = dwfl_module_eh_cfi(module, &bias);
}

/* The first of that type; for PT_LOAD, the one that holds the offset. */
static bool find_segment(Elf *elf, uint32_t type, uint64_t offset, GElf_Phdr *segment)
{
    for (int i = 0; gelf_getphdr(elf, i, segment); i++) {
        if (segment->p_type == type &&
            (type != PT_LOAD || offset - segment->p_offset < segment->p_filesz))
            return true;
    }
    return false;
}

/* A stripped file still lists where its functions begin, as the index of its unwinding tables. The
 * address must be one that those cover. Gives the address itself if there is no such index. */
static uint64_t start_by_index(Elf *elf, uint64_t address)
{
    struct {
        uint8_t version;
        uint8_t encodings[3];
        int32_t tables;
        uint32_t count;
    } header;
    static const uint8_t usual[] = {DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                    DW_EH_PE_datarel | DW_EH_PE_sdata4};
    int32_t entry[2]; /* a function's start, and its table */
    GElf_Phdr index;
    size_t size = 0;
    const char *bytes = elf_rawfile(elf, &size);
    if (!bytes || !find_segment(elf, PT_GNU_EH_FRAME, 0, &index) || index.p_offset > size ||
        size - index.p_offset < sizeof header)
        return address;
    memcpy(&header, bytes + index.p_offset, sizeof header);
    size_t first = index.p_offset + sizeof header;
    if (memcmp(header.encodings, usual, sizeof usual) != 0 ||
        header.count > (size - first) / sizeof entry)
        return address;
    uint64_t found = address;
    for (size_t low = 0, high = header.count; low < high;) {
        size_t middle = (low + high) / 2;
        memcpy(entry, bytes + first + middle * sizeof entry, sizeof entry);
        uint64_t start = index.p_vaddr + (uint64_t)entry[0];
        found = start <= address ? start : found;
        low = start <= address ? middle + 1 : low;
        high = start <= address ? high : middle;
    }
    return found;
}

static const struct code_function *function_at(struct code_file *file, uint64_t start,
                                               const char *symbol)
{
    struct code_files *all = file->all;
    if (all->functions.count == MOST_FUNCTIONS && !map_holds_of(&file->starts, start))
        return all->functions.items[0];
    uint32_t number = map_number_of(&file->starts, start);
    if (number == file->functions.count) {
        const char *library = basename(file->path);
        const char *name = symbol ? short_name(symbol) : format("%s+0x%" PRIx64, library, start);
        *vector_push(&file->functions) = code_function_named(all, name, library);
    }
    return file->functions.items[number];
}

static struct code_site look_up(struct code_file *file, uint64_t offset)
{
    GElf_Phdr segment;
    if (!file->object || !find_segment(file->elf, PT_LOAD, offset, &segment))
        return (struct code_site){function_at(file, offset, NULL)};
    uint64_t start = offset - segment.p_offset + segment.p_vaddr;
    struct frame_rule rule = frame_rule_at(file->tables, start);
    const char *symbol = symbols_function(file->object, &start);
    if (!symbol && rule.frame.is_known)
        start = start_by_index(file->elf, start);
    return (struct code_site){function_at(file, start, symbol), rule};
}

struct code_site code_site_at(struct code_file *file, uint64_t offset)
{
    int64_t known = map_find(&file->offsets, (struct text){(const char *)&offset, sizeof offset});
    if (known >= 0)
        return file->sites.items[known];
    if (!file->was_tried)
        open_file(file);
    struct code_site site = look_up(file, offset);
    if (file->all->sites < MOST_SITES) {
        file->all->sites++;
        *vector_at(&file->sites, map_number_of(&file->offsets, offset)) = site;
    }
    return site;
}
