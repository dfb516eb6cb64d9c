#pragma once

#include <map>
#include <vector>

#include "tuner/kernel/kernel.h"

namespace kerntune {

// By argument: numbers near which its elements bring some condition to its turning point.
using Pivots = std::map<TensorId, std::vector<double>>;

// Works back from the constants in one of conditions_of() to the arguments: 2.5 for X in
// `2 * X[i] > 5`. That is a guess, which takes all of a tensor's elements to be alike.
class PivotFinder {
 public:
  // `kernel` must outlive the finder.
  explicit PivotFinder(const Kernel& kernel);

  Pivots find(NodeId condition);

 private:
  double terms_of(const Node& reduction) const;
  void turn(NodeId condition);
  void make_equal(NodeId a, NodeId b);
  // Looks for arguments that give the node about that value.
  void aim(NodeId id, double value);
  void aim_load(const Node& load, double value);
  void aim_pair(const Node& node, double value);

  const Kernel& kernel_;
  std::vector<bool> depends_on_data_;
  std::vector<double> typical_;  // By node: one of its values, if it depends on no data.
  std::map<NodeId, int> visits_;
  Pivots pivots_;
};

}  // namespace kerntune
