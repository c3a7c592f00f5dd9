// What is left of maxUnavailable, overall and in each domain.
#pragma once

#include <algorithm>
#include <map>
#include <string>

#include "lockstep/nodes/v1/instance.pb.h"
#include "services/nodes/census.h"
#include "services/nodes/policy.h"

namespace lockstep::nodes {

inline bool OutOfService(const v1::Report& node) { return !node.available() || node.drained(); }

inline bool IsDown(const v1::Report& node) { return node.failing() || node.has_failure_time(); }

// Each node must be one of the census's members.
class Budget {
 public:
  Budget(const Policy& policy, const Census& census)
      : overall_(policy.max_unavailable.RoundedUp(census.counts.desired())) {
    for (const auto& [domain, size] : census.domain_sizes) {
      domains_[domain] = policy.max_unavailable_per_domain
                             ? policy.max_unavailable_per_domain->RoundedUp(size)
                             : size;
    }
  }

  bool Allows(const v1::Report& node) const {
    return overall_ > 0 && domains_.at(node.domain()) > 0;
  }
  void Spend(const v1::Report& node) {
    --overall_;
    --domains_.at(node.domain());
  }
  void SpendAllButTheLast(const v1::Report& node) {
    for (int* left : {&overall_, &domains_.at(node.domain())}) *left = std::max(1, *left - 1);
  }

 private:
  int overall_;
  std::map<std::string, int> domains_;
};

}  // namespace lockstep::nodes
