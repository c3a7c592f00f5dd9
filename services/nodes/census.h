#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "lockstep/nodes/v1/fleet.pb.h"

namespace lockstep::nodes {

// A fleet's reports and tallies, added up. It points into the request.
struct Census {
  explicit Census(const v1::PlanFleetRequest& request);

  // Null for a node that is not listed.
  const v1::Report* Find(std::string_view node) const;

  v1::Counts counts;
  // Desired nodes in each domain.
  std::map<std::string, int> domain_sizes;
  // The nodes that need a turn or have one, listed or not.
  int outdated = 0;
  // The listed nodes that the set wants, and those that wait for admission, each sorted by name.
  std::vector<const v1::Report*> members;
  std::vector<const v1::Report*> leaving;
  // The names of all that are being removed or wait to be, sorted.
  std::vector<std::string> removed_names;
  // The first by name of the nodes that wait for something in their teardown. It may be null.
  const v1::Report* lingering = nullptr;
  // Gravest first, and then by name.
  std::vector<const v1::Problem*> problems;

 private:
  absl::flat_hash_map<std::string_view, const v1::Report*> listed_;
};

}  // namespace lockstep::nodes
