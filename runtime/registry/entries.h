// What the registries hold: checked copies of declarations, which own their strings.
#pragma once

#include <string>

#include "pterun/pass.h"

namespace pterun {

struct RegistryEntry {
  RegistryEntry() = default;
  RegistryEntry(const RegistryEntry&) = delete;

  std::string key;  // What no two entries share.
  // The functions and the user data, which tell a repeated registration from a rival one.
  const void* code[3] = {};
};

class Operator : public pterun_operator, public RegistryEntry {
 public:
  // A standard operator with the standard number of inputs gets its argument names and traits.
  explicit Operator(const pterun_operator& declaration);
  explicit Operator(const pterun_operator_definition* definition);

  pterun_operator_definition definition;

 private:
  void Finish();

  std::string arguments_;
};

struct Backend : pterun_backend, RegistryEntry {
  explicit Backend(const pterun_backend& declaration);
};

class DevicePass : public pterun_pass, public RegistryEntry {
 public:
  explicit DevicePass(const pterun_pass* pass);

 private:
  std::string name_;
  std::string device_;
};

}  // namespace pterun
