/* A trace in other formats. Each writes as it reads. */
#ifndef TOOL_EXPORT_EXPORT_H
#define TOOL_EXPORT_EXPORT_H

#include <stdio.h>

#include "tool/trace/trace.h"

/* Each of these reads the trace. */
void export_jsonl(struct trace *trace, FILE *out);
void export_inference_json(struct trace *trace, FILE *out);

void export_coz(struct trace *trace, FILE *out);
void export_safetensors(struct trace *trace, FILE *out);

#endif
