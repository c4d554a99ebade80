cmake_minimum_required(VERSION 3.16)
project(neighbours C CXX)

find_package(pterun REQUIRED)

add_library(application SHARED application.cc)
target_link_libraries(application PRIVATE pterun::pterun)

pterun_add_plugin(softshrink ../../../examples/custom_op/softshrink.c)
add_library(rival SHARED ../../../examples/custom_op/softshrink.c)
target_link_libraries(rival PRIVATE pterun::runtime)
