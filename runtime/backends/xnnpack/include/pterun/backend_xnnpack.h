/* Runs programs that were lowered to XNNPACK, by translating their delegates into calls of the
 * operators of libpterun_kernels. Defined by libpterun_backend_xnnpack. */
#ifndef PTERUN_BACKEND_XNNPACK_H_
#define PTERUN_BACKEND_XNNPACK_H_

#include "pterun/c_api.h"

/* The library registers XnnpackBackend when it is loaded. Calling this reports whether that worked,
 * and keeps a linker from dropping the library as unused. */
PTERUN_API pterun_error* pterun_register_backend_xnnpack(void);

#endif /* PTERUN_BACKEND_XNNPACK_H_ */
