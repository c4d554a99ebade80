# Included by pterunConfig.cmake, whose functions it uses.

set(pterun_CUDA_LIBRARY_DIR "${CMAKE_CURRENT_LIST_DIR}")
get_filename_component(_pterun_cuda_include "${CMAKE_CURRENT_LIST_DIR}/../include" ABSOLUTE)
set(pterun_backend_cuda_FOUND TRUE)

# A function, so that the folders are these for this target alone.
function(_pterun_import_cuda pterun_LIBRARY_DIR pterun_INCLUDE_DIR)
  _pterun_import(pterun::backend_cuda libpterun_backend_cuda pterun::kernels)
  _pterun_keep(pterun::backend_cuda backend_cuda)
endfunction()

if(NOT TARGET pterun::backend_cuda)
  _pterun_import_cuda("${pterun_CUDA_LIBRARY_DIR}" "${_pterun_cuda_include}")
endif()
