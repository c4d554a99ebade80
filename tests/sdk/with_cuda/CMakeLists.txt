cmake_minimum_required(VERSION 3.16)
project(on_gpu C)

find_package(pterun REQUIRED COMPONENTS backend_cuda)
add_executable(on_gpu on_gpu.c)
target_link_libraries(on_gpu PRIVATE pterun::backend_cuda)
