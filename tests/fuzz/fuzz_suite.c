/* The suite file. Nothing in it is run.
 *
 * Parser: tool/driver/suite/catalogue.c tool/driver/suite/yaml_file.c */
#include "fuzz.h"
#include "tool/driver/suite/catalogue.h"

void fuzz(struct text input)
{
    catalogue_read(fuzz_file(input));
}
