#include <windows.h>

#include "runtime/weights/system.h"

namespace pterun {

namespace fs = std::filesystem;

// It inherits its parent's access list.
fs::path MakePrivateFolder(const fs::path& parent) {
  fs::create_directory(parent / "weights");
  return parent / "weights";
}

std::shared_ptr<Storage> MapReadOnly(const fs::path& path) {
  const HANDLE file = CreateFileW(path.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE,
                                  nullptr, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, nullptr);
  if (file == INVALID_HANDLE_VALUE) return nullptr;
  LARGE_INTEGER size;
  const HANDLE mapping = GetFileSizeEx(file, &size)
                             ? CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr)
                             : nullptr;
  void* const data = mapping ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0) : nullptr;
  if (mapping) CloseHandle(mapping);
  CloseHandle(file);
  if (!data) return nullptr;
  std::shared_ptr<const void> owner(data, [](void* start) { UnmapViewOfFile(start); });
  return std::make_shared<Storage>(ByteSpan(static_cast<std::byte*>(data), size.QuadPart),
                                   std::move(owner));
}

// From the file, since the loader writes addresses into the code. A loaded one cannot be changed.
std::vector<std::shared_ptr<Storage>> MachineCodeAround(const void* function) {
  HMODULE module;
  if (!GetModuleHandleExW(
          GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
          static_cast<LPCWSTR>(function), &module)) {
    return {};
  }
  std::wstring path(32768, L'\0');
  path.resize(GetModuleFileNameW(module, path.data(), DWORD(path.size())));
  if (std::shared_ptr<Storage> file = MapReadOnly(path)) return {file};
  return {};
}

}  // namespace pterun
