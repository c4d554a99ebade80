/* Compiled as C11. */
#include "pterun/c_api.h"
#include "pterun/kernels.h"
#include "pterun/plugin.h"
#include "pterun/threadpool.h"
