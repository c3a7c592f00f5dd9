// Gathers the nodes whose differences have the same shape, so that a fleet reads as a few diffs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/plan/predict.h"

namespace lockstep::cli {

using NodeNames = std::vector<std::string>;

struct FileDiff {
  // Such as "Secret nova-config, nova.conf" or "Pod".
  std::string name;
  // As in a unified diff, where a line that begins with a backslash is a remark.
  std::vector<std::string> lines;
};

struct NodeDiff {
  std::string node;
  PodChange change = PodChange::kNone;
  std::vector<FileDiff> files;
  // The texts that are the node's own, such as its name and addresses, by what they are.
  StringMap variables;
};

struct Group {
  PodChange change = PodChange::kNone;
  // Sorted.
  NodeNames nodes;
  // As on the first of them.
  std::vector<FileDiff> files;
  // The others have the same lines changed, but to values of their own.
  bool varies = false;
};

// Two nodes are in one group if their changed lines are equal but for their variables.
class Groups {
 public:
  // Beyond this many groups that change the same lines, they become one that varies.
  static constexpr size_t kMostVariants = 10;

  // REQUIRES: nodes come in the order of their names.
  void Add(NodeDiff diff);
  // The largest first.
  std::vector<Group> Finish() &&;

 private:
  struct Variant {
    Group group;
    std::string changed_lines;
    StringMap variables;
  };

  // By the first word of each changed line.
  std::map<std::string, std::vector<Variant>> variants_;
};

}  // namespace lockstep::cli
