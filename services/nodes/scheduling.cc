#include "services/nodes/scheduling.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/base/crypto.h"
#include "lib/base/status.h"

namespace lockstep::nodes {
namespace {

constexpr const char* kRequired = "requiredDuringSchedulingIgnoredDuringExecution";
constexpr const char* kNameField = "metadata.name";

void Tolerate(Json& tolerations, std::string_view condition, std::string_view effect) {
  const Json wanted = {{"key", absl::StrCat("node.kubernetes.io/", condition)},
                       {"operator", "Exists"},
                       {"effect", effect}};
  for (Json& toleration : tolerations) {
    const auto same = [&](const char* field) { return At(toleration, field) == wanted[field]; };
    if (same("key") && same("operator") && same("effect")) {
      toleration = wanted;  // Drops any tolerationSeconds.
      return;
    }
  }
  tolerations.push_back(wanted);
}

// The taint that Kubernetes gives a node that is down, a moment after its condition changes.
v1::Taint TaintOfDownNode(const v1::Node& node) {
  v1::Taint taint;
  taint.set_key(node.reports_not_ready() ? "node.kubernetes.io/not-ready"
                                         : "node.kubernetes.io/unreachable");
  taint.set_effect("NoSchedule");
  return taint;
}

}  // namespace

void AddDefaultTolerations(Json& pod_spec) {
  Json& tolerations = pod_spec["tolerations"];
  for (const char* condition : {"not-ready", "unreachable"}) {
    Tolerate(tolerations, condition, "NoExecute");
  }
  for (const char* condition :
       {"disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"}) {
    Tolerate(tolerations, condition, "NoSchedule");
  }
  if (BoolAt(pod_spec, "hostNetwork") == true) {
    Tolerate(tolerations, "network-unavailable", "NoSchedule");
  }
}

void PinToNode(Json& pod_spec, const std::string& node) {
  const Json field = {{"key", kNameField}, {"operator", "In"}, {"values", Json::array({node})}};
  const Json term = {{"matchFields", Json::array({field})}};
  pod_spec["affinity"]["nodeAffinity"][kRequired] = {{"nodeSelectorTerms", Json::array({term})}};
}

std::string SelectorDigest(const Json& pod_spec) {
  return ShortHash(DumpJson(Json::array({At(pod_spec, "nodeName"), At(pod_spec, "nodeSelector"),
                                         At(pod_spec, "affinity", "nodeAffinity", kRequired),
                                         At(pod_spec, "tolerations")})));
}

absl::StatusOr<Constraints> Constraints::Of(const Json& pod_spec) {
  Constraints constraints;
  constraints.node_name_ = StringAt(pod_spec, "nodeName");
  ASSIGN_OR_RETURN(constraints.node_selector_,
                   manifest::SelectorFromLabels(At(pod_spec, "nodeSelector")),
                   WithContext(_, "nodeSelector"));
  // Pinning replaces the required terms, so the API server never gets to report a typo in them.
  if (const Json& required = At(pod_spec, "affinity", "nodeAffinity", kRequired);
      !required.is_null()) {
    const Json& terms = At(required, "nodeSelectorTerms");
    if (!terms.is_array() || terms.empty() || required.size() != 1) {
      return absl::InvalidArgumentError(
          absl::StrCat(kRequired, " must hold only nodeSelectorTerms, a list that is not empty"));
    }
    for (const Json& term : terms) {
      ASSIGN_OR_RETURN(constraints.required_terms_.emplace_back(), ParseTerm(term),
                       WithContext(_, "nodeSelectorTerms"));
    }
  }
  for (const Json& toleration : At(pod_spec, "tolerations")) {
    const std::string& op = StringAt(toleration, "operator");
    if (!op.empty() && op != "Equal" && op != "Exists") {
      return absl::InvalidArgumentError("tolerations: the operator must be Equal or Exists");
    }
    constraints.tolerations_.push_back(
        {.key = StringAt(toleration, "key"),
         .value = op == "Exists" ? std::nullopt : std::optional(StringAt(toleration, "value")),
         .effect = StringAt(toleration, "effect")});
  }
  return constraints;
}

absl::StatusOr<Constraints::Term> Constraints::ParseTerm(const Json& term) {
  for (const auto& [field, unused] : term.items()) {
    if (field != "matchExpressions" && field != "matchFields") {
      return absl::InvalidArgumentError(absl::StrCat("unknown field \"", field, "\""));
    }
  }
  Term parsed;
  ASSIGN_OR_RETURN(parsed.labels, manifest::SelectorFromExpressions(At(term, "matchExpressions")));
  ASSIGN_OR_RETURN(parsed.name, manifest::SelectorFromExpressions(At(term, "matchFields")));
  for (const manifest::Requirement& field : parsed.name) {
    using enum manifest::Requirement::Operator;
    if (field.key != kNameField || (field.op != kIn && field.op != kNotIn)) {
      return absl::InvalidArgumentError("matchFields takes only metadata.name, with In or NotIn");
    }
  }
  return parsed;
}

v1::Fit Constraints::Judge(const v1::Node& node) const {
  const std::string eviction = Untolerated(node, "NoExecute");
  std::string why_not = eviction.empty() ? Mismatch(node) : eviction;
  v1::Fit fit;
  fit.set_evicts(!eviction.empty());
  fit.set_may_keep(why_not.empty());
  if (why_not.empty()) why_not = Untolerated(node, "NoSchedule");
  if (why_not.empty() && node.has_down_time() && !Tolerates(TaintOfDownNode(node))) {
    why_not = "the node is not Ready, and the template does not tolerate that";
  }
  fit.set_may_start(why_not.empty());
  fit.set_why_not(why_not);
  return fit;
}

std::string Constraints::Mismatch(const v1::Node& node) const {
  if (!node_name_.empty() && node_name_ != node.name()) {
    return absl::StrCat("the template's nodeName is ", node_name_);
  }
  if (const manifest::Requirement* unmet = FirstUnmet(node_selector_, node.labels())) {
    return absl::StrCat("the nodeSelector needs ", unmet->ToString());
  }
  std::vector<std::string> needs;
  for (const Term& term : required_terms_) {
    needs.push_back(Mismatch(term, node));
    if (needs.back().empty()) return "";
  }
  return needs.empty() ? "" : "the node affinity needs " + absl::StrJoin(needs, ", or ");
}

std::string Constraints::Mismatch(const Term& term, const v1::Node& node) {
  if (term.labels.empty() && term.name.empty()) return "a term that is not empty";
  if (const manifest::Requirement* unmet = FirstUnmet(term.labels, node.labels()))
    return unmet->ToString();
  for (const manifest::Requirement& field : term.name) {
    if (!field.Admits(&node.name())) return field.ToString();
  }
  return "";
}

std::string Constraints::Untolerated(const v1::Node& node, std::string_view effect) const {
  for (const v1::Taint& taint : node.taints()) {
    if (taint.effect() == effect && !Tolerates(taint)) {
      return absl::StrCat("the taint ", taint.key(), ":", effect, " is not tolerated");
    }
  }
  return "";
}

bool Constraints::Tolerates(const v1::Taint& taint) const {
  return std::ranges::any_of(
      tolerations_, [&](const Toleration& toleration) { return toleration.Covers(taint); });
}

bool Constraints::Toleration::Covers(const v1::Taint& taint) const {
  return (effect.empty() || effect == taint.effect()) && (key.empty() || key == taint.key()) &&
         (!value || *value == taint.value());
}

}  // namespace lockstep::nodes
