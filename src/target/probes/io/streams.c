/* Hooks stdio, whose own reads and writes stay inside libc. These count the bytes that the program
 * is given, or hands over. */
#include <stdarg.h>

#include "target/probes/io/call.h"

/* -1 for a stream in memory. */
static inline int descriptor_of(FILE *stream)
{
    int saved_errno = errno;
    int descriptor = stream ? fileno_unlocked(stream) : -1;
    errno = saved_errno;
    return descriptor;
}

/* getc_unlocked() and putc_unlocked() are inline, and call libc only at the buffer's end. Once one
 * has, what the stream's position has gained between two calls is theirs. */
static THREAD_LOCAL struct inline_use {
    const FILE *stream;
    const char *position;
} inline_uses[2];

static inline struct inline_use *inline_use_for(enum io_op op)
{
    return &inline_uses[op == IO_FILE_WRITE];
}

/* These members are the ones that those inline functions use. */
static inline const char *position_in(const FILE *stream, enum io_op op)
{
    return op == IO_FILE_WRITE ? stream->_IO_write_ptr : stream->_IO_read_ptr;
}

__attribute__((noinline)) static void count_inline_use(FILE *stream, enum io_op op)
{
    const char *before = inline_use_for(op)->position;
    const char *now = inline_use_for(op)->position = position_in(stream, op);
    if (before >= stream->_IO_buf_base && before < now)
        calls_end(call_begin_untimed(descriptor_of(stream)), op, IO_VIA_STDIO, now - before,
                  (uint64_t)(now - before));
}

/* A call that the buffer can serve takes less time than reading the clock, and is not timed. This
 * looks without the lock: a wrong guess costs nothing. */
static inline struct call begin(FILE *stream, enum io_op op, size_t size)
{
    struct call call = call_begin_untimed(descriptor_of(stream));
    if (!call.file)
        return call;
    if (UNLIKELY(inline_use_for(op)->stream == stream))
        count_inline_use(stream, op);
    const char *limit = op == IO_FILE_WRITE ? stream->_IO_write_end : stream->_IO_read_end;
    return limit - position_in(stream, op) < (ptrdiff_t)size ? call_on_file(call.file) : call;
}

/* No bytes: the end of the file, unless the stream says otherwise. */
static inline void end(struct call call, enum io_op op, FILE *stream, int64_t bytes)
{
    if (!call.file)
        return;
    call_end(call, op, IO_VIA_STDIO, bytes > 0 ? bytes : ferror_unlocked(stream) ? -1 : 0);
    if (UNLIKELY(inline_use_for(op)->stream == stream))
        inline_use_for(op)->position = position_in(stream, op);
}

/* `wanted` is an expression of the parameters, and `moved` of `result` too. */
#define STREAM(type, function, op, wanted, moved, parameters, arguments) \
    LIBC_HOOK(type, function, UNWRAP parameters)                         \
    {                                                                    \
        struct call call = begin(stream, op, wanted);                    \
        type result = NEXT(function) arguments;                          \
        end(call, op, stream, (int64_t)(moved));                         \
        return result;                                                   \
    }

#define READS(type, function, ...) STREAM(type, function, IO_FILE_READ, __VA_ARGS__)
#define WRITES(type, function, ...) STREAM(type, function, IO_FILE_WRITE, __VA_ARGS__)
#define ANY_LENGTH ((size_t)PTRDIFF_MAX)

#define READS_ITEMS(function, ...) READS(size_t, function, size *count, size *result, __VA_ARGS__)
#define READS_LINE(function, ...) \
    READS(char *, function, ANY_LENGTH, result ? strlen(result) : 0, __VA_ARGS__)
#define READS_BYTE(function) READS(int, function, 1, result != EOF, (FILE * stream), (stream))
#define WRITES_ITEMS(function)                                          \
    WRITES(size_t, function, size *count, size *result,                 \
           (const void *from, size_t size, size_t count, FILE *stream), \
           (from, size, count, stream))
#define WRITES_TEXT(function)                                           \
    WRITES(int, function, ANY_LENGTH, result == EOF ? 0 : strlen(text), \
           (const char *text, FILE *stream), (text, stream))
#define WRITES_BYTE(function) \
    WRITES(int, function, 1, result != EOF, (int byte, FILE *stream), (byte, stream))

/* `listed` is the hook that takes the arguments as a list. */
#define PRINTS(function, listed, parameters, arguments)     \
    LIBC_HOOK(int, function, UNWRAP parameters, ...)        \
    {                                                       \
        va_list list;                                       \
        va_start(list, format);                             \
        int result = hook_##listed(UNWRAP arguments, list); \
        va_end(list);                                       \
        return result;                                      \
    }

/* clang-format off */
READS_ITEMS(fread, (void *to, size_t size, size_t count, FILE *stream), (to, size, count, stream))
READS_ITEMS(fread_unlocked, (void *to, size_t size, size_t count, FILE *stream), (to, size, count, stream))
READS_ITEMS(__fread_chk, (void *to, size_t room, size_t size, size_t count, FILE *stream),
            (to, room, size, count, stream))
READS_ITEMS(__fread_unlocked_chk, (void *to, size_t room, size_t size, size_t count, FILE *stream),
            (to, room, size, count, stream))
READS_LINE(fgets, (char *to, int size, FILE *stream), (to, size, stream))
READS_LINE(fgets_unlocked, (char *to, int size, FILE *stream), (to, size, stream))
READS_LINE(__fgets_chk, (char *to, size_t room, int size, FILE *stream), (to, room, size, stream))
READS_LINE(__fgets_unlocked_chk, (char *to, size_t room, int size, FILE *stream), (to, room, size, stream))
READS(ssize_t, getline, ANY_LENGTH, result, (char **to, size_t *room, FILE *stream), (to, room, stream))
READS(ssize_t, getdelim, ANY_LENGTH, result, (char **to, size_t *room, int last, FILE *stream),
      (to, room, last, stream))
READS(ssize_t, __getdelim, ANY_LENGTH, result, (char **to, size_t *room, int last, FILE *stream),
      (to, room, last, stream))
READS_BYTE(fgetc)
READS_BYTE(getc)
READS_BYTE(_IO_getc)
READS_BYTE(fgetc_unlocked)
READS_BYTE(getc_unlocked)

WRITES_ITEMS(fwrite)
WRITES_ITEMS(fwrite_unlocked)
WRITES_TEXT(fputs)
WRITES_TEXT(fputs_unlocked)
WRITES_BYTE(fputc)
WRITES_BYTE(putc)
WRITES_BYTE(_IO_putc)
WRITES_BYTE(fputc_unlocked)
WRITES_BYTE(putc_unlocked)
WRITES(int, vfprintf, ANY_LENGTH, result, (FILE *stream, const char *format, va_list list),
       (stream, format, list))
WRITES(int, __vfprintf_chk, ANY_LENGTH, result, (FILE *stream, int flag, const char *format, va_list list),
       (stream, flag, format, list))

PRINTS(fprintf, vfprintf, (FILE *stream, const char *format), (stream, format))
PRINTS(printf, vfprintf, (const char *format), (stdout, format))
PRINTS(__fprintf_chk, __vfprintf_chk, (FILE *stream, int flag, const char *format), (stream, flag, format))
PRINTS(__printf_chk, __vfprintf_chk, (int flag, const char *format), (stdout, flag, format))
/* clang-format on */

LIBC_HOOK(int, vprintf, const char *format, va_list list)
{
    return hook_vfprintf(stdout, format, list);
}

LIBC_HOOK(int, __vprintf_chk, int flag, const char *format, va_list list)
{
    return hook___vfprintf_chk(stdout, flag, format, list);
}

LIBC_HOOK(int, getchar, void)
{
    return hook_getc(stdin);
}

LIBC_HOOK(int, putchar, int byte)
{
    return hook_putc(byte, stdout);
}

LIBC_HOOK(int, __uflow, FILE *stream)
{
    struct call call = begin(stream, IO_FILE_READ, 1);
    int result = NEXT(__uflow)(stream);
    *inline_use_for(IO_FILE_READ) = (struct inline_use){stream};
    end(call, IO_FILE_READ, stream, result != EOF);
    return result;
}

LIBC_HOOK(int, __overflow, FILE *stream, int byte)
{
    struct call call = begin(stream, IO_FILE_WRITE, 1);
    int result = NEXT(__overflow)(stream, byte);
    *inline_use_for(IO_FILE_WRITE) = (struct inline_use){stream};
    end(call, IO_FILE_WRITE, stream, result != EOF && byte != EOF);
    return result;
}

LIBC_HOOK(int, puts, const char *text)
{
    struct call call = begin(stdout, IO_FILE_WRITE, ANY_LENGTH);
    int result = NEXT(puts)(text);
    end(call, IO_FILE_WRITE, stdout, result == EOF ? 0 : (int64_t)strlen(text) + 1);
    return result;
}

LIBC_HOOK(int, vdprintf, int descriptor, const char *format, va_list list)
{
    struct call call = call_begin(descriptor);
    int result = NEXT(vdprintf)(descriptor, format, list);
    call_end(call, IO_FILE_WRITE, IO_VIA_STDIO, result);
    return result;
}

LIBC_HOOK(int, __vdprintf_chk, int descriptor, int flag, const char *format, va_list list)
{
    struct call call = call_begin(descriptor);
    int result = NEXT(__vdprintf_chk)(descriptor, flag, format, list);
    call_end(call, IO_FILE_WRITE, IO_VIA_STDIO, result);
    return result;
}

/* clang-format off */
PRINTS(dprintf, vdprintf, (int descriptor, const char *format), (descriptor, format))
PRINTS(__dprintf_chk, __vdprintf_chk, (int descriptor, int flag, const char *format), (descriptor, flag, format))
/* clang-format on */

/* Emptying the buffer is time that the writes before it took, and no call of its own. */
static struct call begin_flush(FILE *stream)
{
    for (enum io_op op = IO_FILE_READ; stream && op <= IO_FILE_WRITE; op++) {
        if (inline_use_for(op)->stream == stream)
            count_inline_use(stream, op);
    }
    bool has_output = stream && stream->_IO_write_ptr > stream->_IO_write_base;
    return call_begin(has_output ? descriptor_of(stream) : -1);
}

static int end_flush(struct call call, int result)
{
    calls_end(call, IO_FILE_WRITE, IO_VIA_STDIO, result == EOF ? -1 : 0, result == EOF);
    return result;
}

LIBC_HOOK(int, fflush, FILE *stream)
{
    struct call call = begin_flush(stream);
    int result = NEXT(fflush)(stream);
    if (stream && inline_use_for(IO_FILE_WRITE)->stream == stream)
        inline_use_for(IO_FILE_WRITE)->position = position_in(stream, IO_FILE_WRITE);
    return end_flush(call, result);
}

/* As in descriptors.c, a descriptor is forgotten both before and after. */
#define CLOSES(type, function, parameters, arguments)         \
    LIBC_HOOK(type, function, UNWRAP parameters)              \
    {                                                         \
        int descriptor = files_forget(descriptor_of(stream)); \
        type result = NEXT(function) arguments;               \
        files_forget(descriptor);                             \
        return result;                                        \
    }

LIBC_HOOK(int, fclose, FILE *stream)
{
    struct call call = begin_flush(stream);
    int descriptor = files_forget(descriptor_of(stream));
    for (size_t i = 0; i < COUNT_OF(inline_uses); i++)
        inline_uses[i].stream = inline_uses[i].stream == stream ? NULL : inline_uses[i].stream;
    int result = NEXT(fclose)(stream);
    files_forget(descriptor);
    return end_flush(call, result);
}

/* clang-format off */
CLOSES(int, pclose, (FILE *stream), (stream))
CLOSES(FILE *, freopen, (const char *path, const char *mode, FILE *stream), (path, mode, stream))
CLOSES(FILE *, freopen64, (const char *path, const char *mode, FILE *stream), (path, mode, stream))
/* clang-format on */
