#include "target/recorder/io/device.h"

enum io_device recorder_device_of(int descriptor, const struct stat *status)
{
    return IO_DEVICE_UNKNOWN;
}
