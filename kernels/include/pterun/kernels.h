/* pterun's CPU operators. Defined by libpterun_kernels. */
#ifndef PTERUN_KERNELS_H_
#define PTERUN_KERNELS_H_

#include "pterun/c_api.h"

/* The library registers its operators when it is loaded. Calling this reports whether that worked,
 * and keeps a linker from dropping the library as unused. */
PTERUN_API pterun_error* pterun_register_kernels(void);

/* The instruction set in use: one of the names that PTERUN_ISA takes, such as "avx2" or "neon". */
PTERUN_API const char* pterun_kernels_isa(void);

#endif /* PTERUN_KERNELS_H_ */
