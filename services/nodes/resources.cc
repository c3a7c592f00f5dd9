#include "services/nodes/resources.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "lib/manifest/quantity.h"

namespace lockstep::nodes {
namespace {

enum class Bound { kRequests, kLimits };

void Add(Resources& sum, const Resources& more) {
  for (const auto& [name, amount] : more) sum[name] += amount;
}

void RaiseTo(Resources& most, const Resources& other) {
  for (const auto& [name, amount] : other) most[name] = std::max(most[name], amount);
}

// Of a container, or of a pod spec that has resources of its own. A request defaults to its limit.
Resources Declared(const Json& holder, Bound bound) {
  Resources limits = ParseResources(At(holder, "resources", "limits"));
  if (bound == Bound::kLimits) return limits;
  Resources requests = ParseResources(At(holder, "resources", "requests"));
  requests.merge(limits);
  return requests;
}

// Init containers run one at a time, each beside the sidecars that started before it.
Resources Total(const Json& pod, Bound bound) {
  const Json& spec = At(pod, "spec");
  Resources running;
  Resources peak;
  for (const Json& container : At(spec, "initContainers")) {
    Resources with_this = running;
    Add(with_this, Declared(container, bound));
    RaiseTo(peak, with_this);
    if (StringAt(container, "restartPolicy") == "Always") running = std::move(with_this);
  }
  for (const Json& container : At(spec, "containers")) Add(running, Declared(container, bound));
  RaiseTo(peak, running);
  if (bound == Bound::kLimits || !At(spec, "resources", "requests").is_null()) {
    const char* field = bound == Bound::kLimits ? "limits" : "requests";
    RaiseTo(peak, ParseResources(At(spec, "resources", field)));
  }
  Add(peak, ParseResources(At(spec, "overhead")));
  return peak;
}

bool IsBestEffort(const Json& pod) {
  const Resources requests = RequestsOf(pod);
  return AmountOf(requests, "cpu") == 0 && AmountOf(requests, "memory") == 0;
}

// A scope that is not known here is taken not to cover the pod.
bool InScope(const Json& pod, const std::string& scope, const std::string& op, const Json& values) {
  const bool terminating = !At(pod, "spec", "activeDeadlineSeconds").is_null();
  if (scope == "Terminating") return terminating;
  if (scope == "NotTerminating") return !terminating;
  if (scope == "BestEffort") return IsBestEffort(pod);
  if (scope == "NotBestEffort") return !IsBestEffort(pod);
  if (scope != "PriorityClass") return false;
  const std::string& priority_class = StringAt(pod, "spec", "priorityClassName");
  const bool listed = std::ranges::count(AsStrings(values), priority_class) > 0;
  if (op == "In") return listed;
  if (op == "NotIn") return !listed;
  return priority_class.empty() == (op == "DoesNotExist");
}

}  // namespace

Resources ParseResources(const Json& quantities) {
  Resources resources;
  for (const auto& [name, quantity] : quantities.items()) {
    if (const auto amount = manifest::ParseQuantity(quantity)) resources[name] = *amount;
  }
  return resources;
}

double AmountOf(const Resources& resources, const std::string& name) {
  const auto found = resources.find(name);
  return found == resources.end() ? 0 : found->second;
}

bool Exceeds(double amount, double limit) {
  return amount > limit + 1e-6 + std::abs(limit) * 1e-12;
}

std::string FormatAmount(double amount) {
  for (const auto& [suffix, unit] : {std::pair{"Gi", 0x1p30}, std::pair{"Mi", 0x1p20}}) {
    const bool is_whole = amount >= unit && std::fmod(amount, unit) == 0;
    if (is_whole) return absl::StrFormat("%.0f%s", amount / unit, suffix);
  }
  return absl::StrFormat("%.12g", amount);
}

Resources RequestsOf(const Json& pod) { return Total(pod, Bound::kRequests); }

Resources QuotaUsageOf(const Json& pod) {
  Resources usage = {{"pods", 1}, {"count/pods", 1}};
  for (const auto& [name, amount] : RequestsOf(pod))
    usage[name] = usage["requests." + name] = amount;
  for (const auto& [name, amount] : Total(pod, Bound::kLimits)) usage["limits." + name] = amount;
  return usage;
}

bool QuotaCovers(const Json& quota, const Json& pod) {
  const auto in_scope = [&](const Json& scope) {
    return InScope(pod, AsString(scope), "Exists", Json());
  };
  const auto matches = [&](const Json& term) {
    return InScope(pod, StringAt(term, "scopeName"), StringAt(term, "operator"),
                   At(term, "values"));
  };
  return !pod.is_null() && std::ranges::all_of(At(quota, "spec", "scopes"), in_scope) &&
         std::ranges::all_of(At(quota, "spec", "scopeSelector", "matchExpressions"), matches);
}

}  // namespace lockstep::nodes
