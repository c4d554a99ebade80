#include "runtime/graph/node.h"

#include "runtime/support/error.h"

namespace pterun {

std::string Node::Describe() const {
  const char* what = kind == Kind::kCall ? op->name : kind == Kind::kMove ? "move" : "jump";
  return Text(what, " (instruction ", instruction, ")");
}

}  // namespace pterun
