/* Sonde's recording API. See docs/c-api.md. */
#ifndef SONDE_SONDE_H
#define SONDE_SONDE_H

#include <sonde/base.h>
#include <sonde/device.h>
#include <sonde/inference.h>
#include <sonde/io.h>
#include <sonde/layer.h>
#include <sonde/op.h>
#include <sonde/phase.h>
#include <sonde/record.h>
#include <sonde/span.h>
#include <sonde/tensor.h>

#endif
