#include "lib/apply/preview.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/kube/error.h"
#include "lib/manifest/quantity.h"

namespace lockstep::apply {
namespace {

bool WouldChange(const Result& object) {
  return object.ok() && object.outcome != Outcome::kUnchanged;
}

bool CouldCause(const Result& prerequisite, const absl::Status& refusal) {
  if (IsDefinition(prerequisite.resource)) return absl::IsInvalidArgument(refusal);
  const bool over_quota = ReasonOf(refusal) == kube::kQuotaExceeded;
  if (prerequisite.resource.kind == kube::kResourceQuotas.kind) {
    return over_quota && prerequisite.outcome != Outcome::kCreated;
  }
  return !over_quota && (absl::IsPermissionDenied(refusal) || absl::IsNotFound(refusal));
}

// The names under which a quota counts objects of this resource.
std::vector<std::string> CountersOf(const kube::Resource& resource) {
  const size_t slash = resource.api_version.find('/');
  if (slash == std::string::npos) return {resource.plural, "count/" + resource.plural};
  return {absl::StrCat("count/", resource.plural, ".", resource.api_version.substr(0, slash))};
}

void ChargeQuota(const Json& quota, const std::vector<Result*>& creations) {
  // Such a quota counts only some pods.
  if (At(quota, "spec").contains("scopes") || At(quota, "spec").contains("scopeSelector")) return;
  std::map<std::string, double> added;
  for (Result* object : creations) {
    for (const std::string& counter : CountersOf(object->resource)) {
      const auto limit = manifest::ParseQuantity(At(quota, "status", "hard", counter));
      const auto used = manifest::ParseQuantity(At(quota, "status", "used", counter));
      if (!limit || !used || !object->ok() || *used + ++added[counter] <= *limit) continue;
      object->Fail(
          WithReason(absl::PermissionDeniedError(absl::StrCat(
                         "with the other new objects it exceeds the quota ",
                         StringAt(quota, "metadata", "name"), " of ", *limit, " for ", counter)),
                     kube::kQuotaExceeded));
    }
  }
}

}  // namespace

void ExcuseRefusal(const std::vector<Step>& steps, Step& step) {
  Result& object = step.result;
  if (object.outcome != Outcome::kFailed) return;
  for (const int index : step.prepared.prerequisites()) {
    const Result& first = steps[index].result;
    const bool is_new = object.decision.action() == v1::DecideResponse::ACTION_CREATE;
    const bool matters = is_new || IsDefinition(first.resource);
    if (!matters || !WouldChange(first) || !CouldCause(first, object.error)) continue;
    object.Succeed(is_new ? Outcome::kCreated : Outcome::kUpdated);
    object.decision.set_note(
        absl::StrCat("the server cannot check it until ", first.Label(), " is applied"));
    return;
  }
}

void ChargeQuotas(const Context& context, std::vector<Step>& steps) {
  std::map<std::string, std::vector<Result*>> creations;
  std::set<kube::Key> changed_quotas;
  for (Step& step : steps) {
    Result& object = step.result;
    if (!WouldChange(object) || object.key.ns.empty()) continue;
    if (object.resource.kind == kube::kResourceQuotas.kind) changed_quotas.insert(object.key);
    if (object.outcome == Outcome::kCreated) creations[object.key.ns].push_back(&object);
  }
  for (const auto& [ns, objects] : creations) {
    if (objects.size() < 2) continue;
    // An account that may not list quotas still has the server's word on each object alone.
    const auto quotas = context.client.List(kube::kResourceQuotas, {.ns = ns});
    for (const Json& quota : quotas.value_or(std::vector<Json>())) {
      if (!changed_quotas.contains(kube::Key::Of(quota))) ChargeQuota(quota, objects);
    }
  }
}

}  // namespace lockstep::apply
