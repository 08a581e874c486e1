/* What the graphs of stable-diffusion.cpp are for. */
#ifndef TOOL_DIALECT_GRAPH_ROLES_H
#define TOOL_DIALECT_GRAPH_ROLES_H

/* Inferred from the program's name for the graph and from its ops, which have a space before and
 * after each. NULL if they do not tell. */
const char *graph_role(const char *name, const char *ops);

#endif
