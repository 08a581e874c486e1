/* C++ names as people say them. */
#ifndef TOOL_SYMBOLS_DEMANGLE_H
#define TOOL_SYMBOLS_DEMANGLE_H

/* A copy without the result, the parameters and the templates' arguments: "std::vector::resize".
 * Any other name, and any name on a machine without libstdc++, stays as it is. */
const char *short_name(const char *symbol);

/* The same, but with the templates' arguments, which tell one GPU kernel from another. */
const char *function_name(const char *symbol);

#endif
