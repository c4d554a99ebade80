/* Compiled as C11. */
#include "pterun/backend_xnnpack.h"
#include "pterun/c_api.h"
#include "pterun/kernels.h"
#include "pterun/plugin.h"
#include "pterun/threadpool.h"
