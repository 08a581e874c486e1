/* Prepares `sonde record --follow`. */
#ifndef TOOL_COLLECT_FOLLOW_H
#define TOOL_COLLECT_FOLLOW_H

/* Reads a trace, and returns the path of a file for FOLLOW_VARIABLE. It lasts as long as the job.
 */
const char *follow_file_for(const char *trace_path);

#endif
