# find_package(pterun [COMPONENTS runtime kernels backend_xnnpack backend_cuda])
#
#   pterun::runtime          loads and runs programs; has no operators
#   pterun::kernels          the CPU operators
#   pterun::backend_xnnpack  for files that were lowered to XNNPACK; brings the kernels
#   pterun::pterun           all of those
#   pterun::backend_cuda     the device "cuda", from the wheel pterun-cuda; brings the kernels
#   pterun_LIBRARY_DIR       the folder of the shared libraries
#   pterun_add_plugin(NAME SOURCE...)

if(CMAKE_VERSION VERSION_LESS 3.16)
  set(pterun_FOUND FALSE)
  set(pterun_NOT_FOUND_MESSAGE "pterun needs CMake 3.16 or later")
  return()
endif()

get_filename_component(pterun_LIBRARY_DIR "${CMAKE_CURRENT_LIST_DIR}/../.." ABSOLUTE)
get_filename_component(pterun_INCLUDE_DIR "${pterun_LIBRARY_DIR}/../include" ABSOLUTE)

# Nothing calls a library that registers itself, so a linker may drop it as unused. This makes
# whatever links `target` keep it.
function(_pterun_keep target name)
  if(MSVC)
    set(flags "-INCLUDE:pterun_register_${name}")
  elseif(WIN32)
    set(flags "-Wl,-u,pterun_register_${name}")
  else()
    set(flags "-Wl,--push-state,--no-as-needed \"$<TARGET_FILE:${target}>\" -Wl,--pop-state")
  endif()
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES "${flags}")
endfunction()

function(_pterun_import target library)
  add_library(${target} SHARED IMPORTED)
  if(WIN32)
    set_target_properties(${target} PROPERTIES
        IMPORTED_LOCATION "${pterun_LIBRARY_DIR}/${library}-@ABI_VERSION@.dll"
        IMPORTED_IMPLIB "${pterun_LIBRARY_DIR}/${library}.lib")
  else()
    set_target_properties(${target} PROPERTIES
        IMPORTED_LOCATION "${pterun_LIBRARY_DIR}/${library}.so.@ABI_VERSION@"
        IMPORTED_SONAME "${library}.so.@ABI_VERSION@")
  endif()
  set_target_properties(${target} PROPERTIES
      INTERFACE_INCLUDE_DIRECTORIES "${pterun_INCLUDE_DIR}"
      INTERFACE_LINK_LIBRARIES "${ARGN}")
endfunction()

# A shared library whose sources have PTERUN_PLUGIN(NAME). Load it or link it.
function(pterun_add_plugin name)
  add_library(${name} SHARED ${ARGN})
  target_link_libraries(${name} PUBLIC pterun::runtime)
  _pterun_keep(${name} ${name})
  if(NOT WIN32)
    # The registry points into it, so dlclose must not unload it.
    target_link_options(${name} PRIVATE "LINKER:-z,nodelete")
  endif()
endfunction()

if(NOT TARGET pterun::pterun)
  _pterun_import(pterun::threadpool libpterun_threadpool)
  _pterun_import(pterun::runtime libpterun pterun::threadpool)
  if(CMAKE_CXX_COMPILER_LOADED)
    target_compile_features(pterun::runtime INTERFACE cxx_std_17)
  endif()
  _pterun_import(pterun::kernels libpterun_kernels pterun::runtime)
  _pterun_keep(pterun::kernels kernels)
  _pterun_import(pterun::backend_xnnpack libpterun_backend_xnnpack pterun::kernels)
  _pterun_keep(pterun::backend_xnnpack backend_xnnpack)
  add_library(pterun::pterun INTERFACE IMPORTED)
  target_link_libraries(pterun::pterun INTERFACE pterun::backend_xnnpack)
endif()

set(pterun_runtime_FOUND TRUE)
set(pterun_kernels_FOUND TRUE)
set(pterun_backend_xnnpack_FOUND TRUE)
set(pterun_pterun_FOUND TRUE)
get_filename_component(_pterun_packages "${pterun_LIBRARY_DIR}/../.." ABSOLUTE)
include("${_pterun_packages}/pterun_cuda/lib/pterun_cuda.cmake" OPTIONAL)
foreach(_pterun_component IN LISTS pterun_FIND_COMPONENTS)
  if(pterun_FIND_REQUIRED_${_pterun_component} AND NOT pterun_${_pterun_component}_FOUND)
    set(pterun_FOUND FALSE)
    string(CONCAT pterun_NOT_FOUND_MESSAGE
        "pterun has no component ${_pterun_component}; it has runtime, kernels and backend_xnnpack, "
        "and backend_cuda if the wheel pterun-cuda is installed beside it")
    return()
  endif()
endforeach()
