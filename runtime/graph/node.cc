#include "runtime/graph/node.h"

#include "runtime/registry/entries.h"

namespace pterun {

const pterun_operator_definition& Node::definition() const {
  return static_cast<const Operator*>(op)->definition;
}

std::string Node::Describe() const {
  const char* what = "jump";
  if (kind == Kind::kCall) what = op->name;
  if (kind == Kind::kMove) what = "move";
  return Text(what, " (instruction ", instruction, ")");
}

}  // namespace pterun
