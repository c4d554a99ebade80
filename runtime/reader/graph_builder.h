#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "runtime/graph/handle.h"
#include "runtime/reader/program.h"

namespace pterun {

// Appends checked nodes to a graph, for the reader and for backends.
//
// It also recovers what a file says only through its memory plan. A tensor that is read but never
// written is a view of what was last written at its place, or else a mutable buffer.
class GraphBuilder : public pterun_graph {
 public:
  // An arena's number and an offset in it.
  using Place = std::pair<int64_t, uint64_t>;

  GraphBuilder(const Program& program, Graph& graph)
      : pterun_graph(graph, User::kBackend), program_(program) {}

  const Program& program() const { return program_; }
  int instruction() const { return instruction_; }
  void set_instruction(int index);
  // The body of a map or a scan runs from this instruction to `last`. The file lists the tensors
  // of the body from `first_value` on.
  void EnterLoop(ValueId first_value, int last);

  // What to do if the first tensor at a place turns out to be a mutable buffer. See State.
  struct BufferFacts {
    std::shared_ptr<Storage> initial;
    std::string shared_as;
  };
  // Call it in the file's order of values.
  void SetPlace(ValueId id, Place place, BufferFacts facts = {});
  // Call it last. Throws if something taken for a buffer cannot be one.
  void CheckStates() const;

  void AddInput(ValueId id);
  void AddOutput(ValueId id);
  void AddCall(std::string_view name, std::span<const ValueId> inputs,
               std::span<const ValueId> outputs);
  void AddMove(ValueId from, ValueId to);
  void AddLabel(int label);
  void AddJumpIfFalse(ValueId condition, int label);

  // Whether a copy_ from one to the other is the first thing that happens to `to`, and so defines
  // it as a move would. That is how a scan starts its carry.
  bool IsFirstCopy(ValueId from, ValueId to);

  // Makes `id` another name for `target`, which the last call changed in place and returned.
  void Rename(ValueId id, ValueId target);

  // Tied weights, and views of a weight, share one loan and later one copy.
  std::shared_ptr<Storage> Borrow(Program::Bytes bytes);

 private:
  struct Site {
    ValueId first_listed;
    BufferFacts facts;
    ValueId last_written = -1;
    int written_at = -1;  // An instruction.
  };
  struct Loop {
    ValueId first_value;
    int first;
    int last;
  };
  struct CachedView {
    ValueId source;
    int epoch;
    ValueId view;
  };

  // The value that a read of `id` sees at this point. May add a node.
  ValueId Read(ValueId id);
  ValueId ReadUnwritten(ValueId id);
  bool IsLostView(ValueId id, const Site& site) const;
  ValueId ViewOf(ValueId source, ValueId id);
  void MakeState(ValueId id, int state);
  void Define(ValueId id);
  void Append(Node node);
  Site* SiteOf(ValueId id) const;
  bool IsWritten(ValueId id) const;

  const Program& program_;
  std::map<std::pair<const std::byte*, size_t>, std::shared_ptr<Storage>> loans_;
  int instruction_ = -1;
  int epoch_ = 0;  // Changes at each jump, label and mutation: no view is reused across one.
  std::vector<Loop> loops_;  // Those around this instruction, from the outermost.
  std::vector<bool> written_;
  std::map<Place, Site> sites_;
  std::unordered_map<ValueId, Site*> site_of_;
  std::set<int> mutated_states_;
  std::unordered_map<ValueId, ValueId> renamed_;
  std::unordered_map<ValueId, CachedView> views_;
};

}  // namespace pterun
