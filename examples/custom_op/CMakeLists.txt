cmake_minimum_required(VERSION 3.16)
project(softshrink C CXX)

find_package(pterun 0.1 REQUIRED)

pterun_add_plugin(softshrink softshrink.c)
if(MSVC)
  set_source_files_properties(softshrink.c PROPERTIES LANGUAGE CXX)
endif()

# Linking the plugin is all that a program has to do.
add_executable(run_with_softshrink ../cpp/run_model.cc)
target_link_libraries(run_with_softshrink PRIVATE pterun::pterun softshrink)
