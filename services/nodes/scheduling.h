// Where a pod template belongs, by the rules of Kubernetes' DaemonSet controller.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/base/json.h"
#include "lib/manifest/selector.h"
#include "lockstep/nodes/v1/node.pb.h"
#include "lockstep/nodes/v1/placement.pb.h"

namespace lockstep::nodes {

// Adds the tolerations that every DaemonSet's pod has.
void AddDefaultTolerations(Json& pod_spec);

// Replaces the required node affinity with one term for this node. Terms are ORed, so adding one
// would not pin the pod. The scheduler still binds it, so that it checks resources and ports.
void PinToNode(Json& pod_spec, const std::string& node);

// A digest of the parts of a pod spec that choose its nodes.
std::string SelectorDigest(const Json& pod_spec);

class Constraints {
 public:
  // INVALID_ARGUMENT names the field. Give it the spec with its default tolerations.
  static absl::StatusOr<Constraints> Of(const Json& pod_spec);

  // Fills may_start, may_keep, evicts and why_not.
  v1::Fit Judge(const v1::Node& node) const;

 private:
  struct Term {
    manifest::Selector labels;
    manifest::Selector name;
  };
  struct Toleration {
    bool Covers(const v1::Taint& taint) const;

    std::string key;
    // Absent for the operator Exists.
    std::optional<std::string> value;
    std::string effect;
  };

  static absl::StatusOr<Term> ParseTerm(const Json& term);
  static std::string Mismatch(const Term& term, const v1::Node& node);
  std::string Mismatch(const v1::Node& node) const;
  std::string Untolerated(const v1::Node& node, std::string_view effect) const;
  bool Tolerates(const v1::Taint& taint) const;

  std::string node_name_;
  manifest::Selector node_selector_;
  // Any one must match.
  std::vector<Term> required_terms_;
  std::vector<Toleration> tolerations_;
};

}  // namespace lockstep::nodes
