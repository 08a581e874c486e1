#include "tool/analysis/views.h"

const struct view roofline_view = {"roofline", ""};
