cmake_minimum_required(VERSION 3.21)
project(run_model CXX)

find_package(pterun 0.1 REQUIRED)

add_executable(run_model run_model.cc)
target_link_libraries(run_model PRIVATE pterun::pterun)
add_executable(generate generate.cc)
target_link_libraries(generate PRIVATE pterun::pterun)
install(TARGETS run_model generate)

if(WIN32)
  # Windows has no search path in the program. Copy the DLLs, or put pterun_LIBRARY_DIR on PATH.
  add_custom_command(TARGET run_model POST_BUILD COMMAND_EXPAND_LISTS
      COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_RUNTIME_DLLS:run_model> $<TARGET_FILE_DIR:run_model>)
else()
  # Relative search paths let the program and the environment move together.
  file(RELATIVE_PATH from_build "${CMAKE_CURRENT_BINARY_DIR}" "${pterun_LIBRARY_DIR}")
  file(RELATIVE_PATH from_bin "${CMAKE_INSTALL_PREFIX}/bin" "${pterun_LIBRARY_DIR}")
  set_target_properties(run_model generate PROPERTIES
      BUILD_RPATH "$ORIGIN/${from_build}" INSTALL_RPATH "$ORIGIN/${from_bin}")
endif()
