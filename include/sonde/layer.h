#ifndef SONDE_LAYER_H
#define SONDE_LAYER_H

#include <sonde/base.h>

#endif
