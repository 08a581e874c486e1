#ifndef SONDE_IO_H
#define SONDE_IO_H

#include <sonde/base.h>

#endif
