cmake_minimum_required(VERSION 3.24)
project(made LANGUAGES CXX CUDA)
find_package(Python REQUIRED COMPONENTS Development.Module)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(CUDAToolkit REQUIRED)

# A program of its own writes a header, which the wheel has too.
add_executable(generate generate.cc)
target_link_libraries(generate PRIVATE -Wl,--as-needed CUDA::cublas CUDA::cuda_driver)
# Where conda's toolkit has it.
target_link_libraries(generate PRIVATE $ENV{CUDA_HOME}/lib/libcudart.so)
add_custom_command(OUTPUT answer.h COMMAND generate ${ANSWER} > answer.h DEPENDS generate)

add_library(kernels SHARED kernel.cu)
set_target_properties(kernels PROPERTIES CUDA_RUNTIME_LIBRARY Shared)

python_add_library(_core MODULE WITH_SOABI module.cc answer.h)
target_compile_options(_core PRIVATE -march=native)
target_compile_features(_core PRIVATE cxx_std_20)
# No machine has this release. The path must lead to the cell's.
target_include_directories(_core PRIVATE ${CMAKE_BINARY_DIR} /usr/local/cuda-0.1/include)
target_link_libraries(_core PRIVATE kernels OpenMP::OpenMP_CXX)

install(TARGETS _core DESTINATION made)
install(TARGETS kernels DESTINATION made/lib)
install(FILES ${CMAKE_BINARY_DIR}/answer.h DESTINATION made/include)
