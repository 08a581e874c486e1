/* Masks secrets. When in doubt, it masks. */
#include "tool/collect/privacy.h"

#include <ctype.h>

#include "tool/base/units.h"
#include "tool/base/vector.h"

static const char MASK[] = "***";
static const char SPACES[] = " \t\n";

/* Judged by the last word, so that --api-key is a secret and --n-tokens is not. */
static bool names_secret(struct text name)
{
    static const char *const endings[] = {"key",           "apikey",      "token", "secret",
                                          "password",      "passwd",      "pass",  "auth",
                                          "authorization", "credentials", "hft",   "bearer"};
    size_t start = name.size;
    while (start > 0 && isalpha((unsigned char)name.bytes[start - 1]))
        start--;
    struct text word = text_after(name, start);
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        size_t size = strlen(endings[i]);
        if (word.size >= size && strncasecmp(word.bytes + word.size - size, endings[i], size) == 0)
            return true;
    }
    return false;
}

static bool looks_like_secret(struct text word)
{
    enum {
        SHORTEST_KEY = 20
    };
    static const char *const starts[] = {"hf_", "sk-", "ghp_", "github_pat_"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (word.size >= SHORTEST_KEY && starts_with(word.bytes, starts[i]) &&
            !memchr(word.bytes, '.', word.size))
            return true;
    }
    return false;
}

/* Whether the word that follows this one is a secret. */
static bool announces_secret(struct text word)
{
    bool is_flag = word.size > 1 && word.bytes[0] == '-' && !memchr(word.bytes, '=', word.size);
    bool is_scheme = ends_with(word, "Bearer") || ends_with(word, "Basic");
    return is_scheme || (is_flag && names_secret(word)) ||
           (ends_with(word, ":") && !ends_with(word, "Authorization:") &&
            names_secret((struct text){word.bytes, word.size - 1}));
}

/* Masks user:password@ in a URL, and all that follows SECRET=. */
static void append_masked_word(string_builder *out, struct text word)
{
    const char *scheme = memmem(word.bytes, word.size, "://", strlen("://"));
    const char *at = scheme ? memchr(scheme, '@', word.size - (size_t)(scheme - word.bytes)) : NULL;
    if (at) {
        append_format(out, "%.*s://%s", (int)(scheme - word.bytes), word.bytes, MASK);
        word = text_after(word, (size_t)(at - word.bytes));
    }
    for (size_t i = 0; i < word.size; i++) {
        if (word.bytes[i] == '=' && (names_secret((struct text){word.bytes, i}) ||
                                     looks_like_secret(text_after(word, i + 1)))) {
            append_format(out, "%.*s=%s", (int)i, word.bytes, MASK);
            return;
        }
    }
    append(out, looks_like_secret(word) ? text_of(MASK) : word);
}

/* Up to the next space that is not in the quotes of a value. */
static size_t word_size(const char *start, bool is_value)
{
    size_t size = 0;
    while (start[size] && !strchr(SPACES, start[size])) {
        bool opens = strchr("'\"", start[size]) && (size == 0 ? is_value : start[size - 1] == '=');
        const char *closing = opens ? strchr(start + size + 1, start[size]) : NULL;
        size = closing ? (size_t)(closing - start) + 1 : size + 1;
    }
    return size;
}

/* An argument may be a whole command line, as after `sh -c`. */
static const char *masked(const char *argument)
{
    size_t name_size = strcspn(argument, "= \t\n");
    if (argument[0] == '-' && argument[name_size] == '=' &&
        names_secret((struct text){argument, name_size}))
        return format("%.*s=%s", (int)name_size, argument, MASK);
    string_builder out = {0};
    for (bool is_secret = false; *argument;) {
        struct text word = {argument, word_size(argument, is_secret)};
        if (is_secret)
            append(&out, text_of(MASK));
        else
            append_masked_word(&out, word);
        is_secret = announces_secret(word);
        struct text spaces = {argument + word.size, strspn(argument + word.size, SPACES)};
        append(&out, spaces);
        argument += word.size + spaces.size;
    }
    return built(&out).bytes;
}

const char *describe_command(char *const *command, bool with_text)
{
    string_builder out = {0};
    append(&out, text_of(shell_quoted(masked(command[0]))));
    for (size_t i = 1; with_text && command[i]; i++) {
        bool is_secret = command[i - 1][0] == '-' && announces_secret(text_of(command[i - 1]));
        append_format(&out, " %s", is_secret ? MASK : shell_quoted(masked(command[i])));
    }
    return out.items;
}

const char *describe_environment(char *const *environment)
{
    static const char *const allowed[] = {
        "GGML_",
        "OMP_",
        "GOMP_",
        "KMP_",
        "MKL_",
        "OPENBLAS_",
        "BLIS_",
        "LLAMA_ARG_THREADS=",
        "LLAMA_ARG_N_GPU_LAYERS=",
        "CUDA_VISIBLE_DEVICES=",
        "HIP_VISIBLE_DEVICES=",
        "ROCR_VISIBLE_DEVICES=",
        "LD_PRELOAD=",
        "MALLOC_CONF=",
    };
    string_builder out = {0};
    for (; *environment; environment++) {
        for (size_t i = 0; i < COUNT_OF(allowed); i++) {
            if (starts_with(*environment, allowed[i]) &&
                !names_secret((struct text){*environment, strcspn(*environment, "=")}))
                append_format(&out, "%s%s", out.count ? "\n" : "", masked(*environment));
        }
    }
    return built(&out).bytes;
}
