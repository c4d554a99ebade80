/* Runs programs on NVIDIA's GPUs, as the device "cuda". Defined by libpterun_backend_cuda. */
#ifndef PTERUN_BACKEND_CUDA_H_
#define PTERUN_BACKEND_CUDA_H_

#include "pterun/c_api.h"

/* The library registers the device when it is loaded, and needs no driver until a program is loaded
 * on it. Calling this reports whether that worked, and keeps a linker from dropping the library as
 * unused. */
PTERUN_API pterun_error* pterun_register_backend_cuda(void);

/* cuBLASLt comes from NVIDIA's wheel, which is looked for beside the pterun-cuda wheel. This adds
 * another folder of Python packages to look in. Call it before loading a program. */
PTERUN_API pterun_error* pterun_cuda_add_package_folder(const char* folder);

#endif /* PTERUN_BACKEND_CUDA_H_ */
