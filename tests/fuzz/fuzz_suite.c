/* The suite file. Nothing in it is run. */
#include "fuzz.h"
#include "tool/driver/suite/catalogue.h"

void fuzz(struct text input)
{
    catalogue_read(fuzz_file(input));
}
