#pragma once

#include "runtime/graph/graph.h"

// What a backend or a pass gets. It is a GraphBuilder for the one, and a GraphEditor for the other.
struct pterun_graph {
  enum class User { kBackend, kPass };

  pterun_graph(pterun::Graph& graph, User user) : user(user), graph_(graph) {}

  pterun::Graph& graph() { return graph_; }

  // Throws unless the id is in the graph.
  pterun::Value& At(pterun::ValueId id) {
    if (id < 0 || id >= std::ssize(graph_.values)) {
      if (user == User::kPass) pterun::Throw(PTERUN_ERROR_INPUT, "there is no value ", id);
      pterun::Throw(PTERUN_ERROR_FORMAT, "malformed program: it refers to a missing value, ", id);
    }
    return graph_.values[id];
  }

  const User user;

 protected:
  pterun::Graph& graph_;
};
