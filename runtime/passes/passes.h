// The rewrites of a graph that suit any device. None is needed for a right answer, and each keeps
// the graph runnable.
//
// A pass changes rounding and nothing else. No value may reach an output that does not read it, and
// nothing may overflow or underflow that does not in the file's own order of operations.
//
// A pass may trust declared shapes to choose a rewrite, never for safety: the operators that it
// calls check their inputs like any other.
#pragma once

#include "runtime/graph/graph.h"

namespace pterun {

// Evaluates calls on constants, freeing each constant after its last use.
void FoldConstants(Graph& graph);

// What a graph is optimized for.
struct Target {
  std::string device = "cpu";
  pterun_precision precision = PTERUN_PRECISION_F32;
  std::function<void(Graph&)> fold_constants = FoldConstants;
};

// Runs the common passes and then the device's, but for those that PTERUN_DISABLE_PASSES names.
// The graph may still borrow constants afterwards.
void Optimize(Graph& graph, const Target& target = {},
              const std::function<void(const Graph&)>& after_each_pass = {});

// Drops calls whose results nobody reads, and the constants that only they read.
void RemoveDeadCode(Graph& graph);

// Drops calls that return their input unchanged.
void RemoveCopies(Graph& graph);

// Drops a call on constants that repeats an earlier one. Calls that share a weight each convert or
// pack it, and must still hold one copy.
void MergeConstants(Graph& graph);

// Makes a product by an int8 constant read it as it is, where the file first widens it to float32.
void KeepInt8Weights(Graph& graph);

// Makes one call of the two products, the mask and the softmax of an attention layer.
void FuseAttention(Graph& graph, const Target& target);

// Writes to a mutable buffer directly, where the file changes a copy and then copies that back.
void UpdateInPlace(Graph& graph);

}  // namespace pterun
