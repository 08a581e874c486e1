/* Finds the file to which a program's symbols were moved. */
#ifndef TOOL_SYMBOLS_DEBUG_FILE_H
#define TOOL_SYMBOLS_DEBUG_FILE_H

/* -1 unless it is a regular file. A trace may name anything, such as a pipe. */
int open_regular(const char *path);

/* Where distributions put it, or beside the file. libdw's own search would also ask a server.
 * `build_id` is in hexadecimal, and `link`, the name in .gnu_debuglink, may be NULL. */
int debug_file_open(const char *path, const char *build_id, const char *link);

#endif
