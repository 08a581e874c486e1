/* Demangles with the C++ library, if there is one, and shortens the result. */
#include "tool/symbols/demangle.h"

#include <dlfcn.h>

#include "tool/base/vector.h"

typedef char *demangler(const char *name, char *buffer, size_t *size, int *status);

static const char *demangled(const char *symbol)
{
    static _Atomic(demangler *) demangle;
    void *library = demangle ? NULL : dlopen("libstdc++.so.6", RTLD_LAZY);
    if (library)
        demangle = (demangler *)dlsym(library, "__cxa_demangle");
    int status = 0;
    char *name = demangle ? demangle(symbol, NULL, NULL, &status) : NULL;
    if (name)
        defer(free, name);
    return name;
}

/* The length of "operator<<", "operator new[]" and their like at `at`, or 0. */
static size_t operator_length(const char *at)
{
    static const char word[] = "operator";
    if (!starts_with(at, word))
        return 0;
    const char *sign = at + strlen(word);
    size_t length = starts_with(sign, "()") ? 2
                    : *sign == ' '          ? strcspn(sign, "(<")
                                            : strspn(sign, "<>=+-*/%&|^!~[],");
    return length ? strlen(word) + length : 0;
}

const char *short_name(const char *symbol)
{
    const char *whole = starts_with(symbol, "_Z") ? demangled(symbol) : NULL;
    if (!whole)
        return format("%s", symbol);
    string_builder name = {0};
    bool has_parameters = false;
    int depth = 0;
    for (const char *at = whole; *at; at++) {
        size_t length = depth == 0 ? operator_length(at) : 0;
        if (length > 0) {
            append(&name, (struct text){at, length});
            at += length - 1;
        } else if (strchr("<([", *at)) {
            has_parameters |= depth++ == 0 && *at == '(' && !starts_with(at, "(anonymous");
        } else if (strchr(">)]", *at)) {
            depth -= depth > 0;
        } else if (depth == 0 && *at == ' ' && at[1] != '<') {
            if (has_parameters)
                break;
            name.count = 0; /* that was the result's type */
        } else if (depth == 0 && *at != ' ' && (name.count > 0 || *at != ':')) {
            append(&name, (struct text){at, 1});
        }
    }
    return name.count ? name.items : whole;
}

const char *function_name(const char *symbol)
{
    const char *whole = starts_with(symbol, "_Z") ? demangled(symbol) : NULL;
    if (!whole)
        return format("%s", symbol);
    whole += starts_with(whole, "void ") ? strlen("void ") : 0;
    size_t size = strlen(whole);
    for (int depth = 0; size > 0 && (depth > 0 || whole[size - 1] == ')');) {
        size--;
        depth += (whole[size] == ')') - (whole[size] == '(');
    }
    return size ? format("%.*s", (int)size, whole) : whole;
}
