// What the cache folder needs from the operating system.
#pragma once

#include <filesystem>
#include <vector>

#include "runtime/graph/storage.h"

namespace pterun {

// Makes a folder in `parent` for this user alone, if there is none. Throws filesystem_error.
std::filesystem::path MakePrivateFolder(const std::filesystem::path& parent);

// A whole regular file, or null. It keeps no descriptor open: a model has more weights than a
// process has descriptors.
std::shared_ptr<Storage> MapReadOnly(const std::filesystem::path& path);

// The code and constants of the library or program that holds this function. Empty if none does.
std::vector<std::shared_ptr<Storage>> MachineCodeAround(const void* function);

}  // namespace pterun
