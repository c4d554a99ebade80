// The shared libraries that operators and backends come from.
#pragma once

#include <string>

#include "pterun/plugin.h"

namespace pterun {

// The path of the library or program that holds this code.
std::string LibraryOf(const void* code);

// Loads it for good. Throws if it cannot be loaded, or a plugin in it failed to register.
void LoadPlugin(const std::string& path);

// Where the error goes depends on who is loading the library: see pterun_plugin_start.
void ReportPluginFailure(const char* message);

}  // namespace pterun
