cmake_minimum_required(VERSION 3.16)
project(components C)

find_package(pterun REQUIRED COMPONENTS runtime kernels backend_xnnpack)

# Through a static library, which is where link options tend to get lost.
foreach(component runtime kernels backend_xnnpack)
  add_library(main_${component} STATIC load.c)
  target_link_libraries(main_${component} PRIVATE pterun::${component})
  file(WRITE ${CMAKE_BINARY_DIR}/empty.c "")
  add_executable(with_${component} ${CMAKE_BINARY_DIR}/empty.c)
  target_link_libraries(with_${component} PRIVATE main_${component})
endforeach()
