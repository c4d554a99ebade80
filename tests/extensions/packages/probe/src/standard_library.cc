// Much of this needs a libstdc++ that is newer than manylinux_2_28's.
#include <c10/util/Exception.h>
#include <pybind11/pybind11.h>  // Unused, so this file is compiled without Python.

#include <exception>
#include <filesystem>
#include <future>
#include <iostream>
#include <regex>
#include <sstream>

std::string UseTheStandardLibrary(const std::string& text) {
  std::ostringstream out;
  out << 0.5 << ' ' << std::filesystem::path(text).extension().string() << ' '
      << std::regex_replace(text, std::regex("[[:digit:]]+"), "N");
  try {
    std::async(std::launch::async, [&] { TORCH_CHECK(text.empty(), "thrown by c10"); }).get();
  } catch (const c10::Error& error) {
    out << ' ' << error.msg();
  }
  std::cout << out.str() << std::endl;
  return out.str();
}
