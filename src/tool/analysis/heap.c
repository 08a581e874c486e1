#include "tool/analysis/views.h"

const struct view heap_view = {"heap", ""};
