/* Loaded ahead of libpterun, this gets the table that a device registers, for a test to call. */

#include "pterun/device.h"

PTERUN_VISIBLE const pterun_device* caught_table;

pterun_error* pterun_register_device(const pterun_device* declaration) {
  caught_table = declaration;
  return NULL;
}
