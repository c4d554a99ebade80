cmake_minimum_required(VERSION 3.16)
project(relu_as_clamp C CXX)

find_package(pterun 0.1 REQUIRED)

pterun_add_plugin(relu_as_clamp relu_as_clamp.c)
if(MSVC)
  set_source_files_properties(relu_as_clamp.c PROPERTIES LANGUAGE CXX CXX_STANDARD 20)
endif()
