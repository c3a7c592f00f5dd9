#include "services/nodes/check_pod.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/base/json.h"
#include "lib/base/status.h"
#include "lib/manifest/references.h"
#include "lib/rpc/convert.h"
#include "services/nodes/resources.h"

namespace lockstep::nodes {
namespace {

absl::Status Obstacle(std::string_view reason, std::string_view message) {
  return WithReason(absl::FailedPreconditionError(message), reason);
}

absl::Status CheckNeed(const manifest::Need& need, const v1::CheckPodRequest& request) {
  const auto& [kind, name] = need.reference;
  const auto found = std::ranges::find_if(request.dependencies(), [&](const v1::Dependency& each) {
    return each.kind() == kind && each.name() == name;
  });
  const std::string object = absl::StrCat(kind, " ", name);
  if (found == request.dependencies().end()) {
    const std::string message = object + " does not exist; create it";
    if (kind == manifest::kClaim) return Obstacle("ClaimMissing", message);
    return Obstacle(kind == "Secret" ? "SecretNotFound" : "ConfigMapNotFound", message);
  }
  for (const std::string& key : need.keys) {
    if (std::ranges::count(found->keys(), key) > 0) continue;
    return Obstacle("KeyNotFound", absl::StrCat(object, " has no key ", key, "; add it"));
  }
  return absl::OkStatus();
}

absl::Status CheckNode(const Json& pod, const v1::CheckPodRequest& request) {
  if (request.allocatable().empty()) return absl::OkStatus();
  const Resources allocatable =
      ParseResources(StringMap(request.allocatable().begin(), request.allocatable().end()));
  for (const auto& [resource, amount] : RequestsOf(pod)) {
    const double most = AmountOf(allocatable, resource);
    if (!Exceeds(amount, most)) continue;
    return Obstacle("NodeTooSmall",
                    absl::StrCat("it requests ", FormatAmount(amount), " of ", resource,
                                 ", and the whole node has ", FormatAmount(most)));
  }
  return absl::OkStatus();
}

// From "exceeded quota: NAME, requested: limits.cpu=2,requests.cpu=1, used: ...".
Resources RequestedOf(const Json& quota, std::string_view refusal) {
  const std::string lead =
      absl::StrCat("exceeded quota: ", StringAt(quota, "metadata", "name"), ", requested: ");
  const size_t start = refusal.find(lead);
  if (start == std::string_view::npos) return {};
  refusal.remove_prefix(start + lead.size());
  StringMap amounts;
  for (const std::string_view amount : absl::StrSplit(refusal.substr(0, refusal.find(", ")), ',')) {
    amounts.insert(std::pair<std::string, std::string>(absl::StrSplit(amount, '=')));
  }
  return ParseResources(amounts);
}

absl::Status CheckQuota(const Json& quota, const Json& pod, const Json& old_pod,
                        const v1::CheckPodRequest& request) {
  if (!QuotaCovers(quota, pod)) return absl::OkStatus();
  const Resources used = ParseResources(At(quota, "status", "used"));
  Resources needed = RequestedOf(quota, request.quota_refusal());
  needed.merge(QuotaUsageOf(pod));
  const Resources freed = QuotaCovers(quota, old_pod) ? QuotaUsageOf(old_pod) : Resources();
  for (const auto& [resource, hard] : ParseResources(At(quota, "status", "hard"))) {
    const double need = AmountOf(needed, resource);
    const double reserved =
        Exceeds(need, AmountOf(freed, resource)) ? need * request.turns_ahead() : 0;
    const double room = hard - AmountOf(used, resource) + AmountOf(freed, resource) - reserved;
    if (need == 0 || !Exceeds(need, room)) continue;
    return Obstacle(
        "QuotaExceeded",
        absl::StrCat("it needs ", FormatAmount(need), " of ", resource, ", and ResourceQuota ",
                     StringAt(quota, "metadata", "name"), " would have ",
                     FormatAmount(std::max(room, 0.0)), " left without the old pod",
                     reserved > 0 ? ", after the nodes ahead of it" : ""));
  }
  return absl::OkStatus();
}

absl::StatusOr<Json> ParseIfGiven(const std::string& text, std::string_view field) {
  if (text.empty()) return Json();
  ASSIGN_OR_RETURN(Json parsed, ParseJson(text), WithContext(_, field));
  return parsed;
}

}  // namespace

absl::StatusOr<v1::CheckPodResponse> CheckPod(const v1::CheckPodRequest& request) {
  ASSIGN_OR_RETURN(const Json pod, ParseJson(request.pod()), WithContext(_, "pod"));
  ASSIGN_OR_RETURN(const Json admitted, ParseIfGiven(request.admitted_pod(), "admitted_pod"));
  ASSIGN_OR_RETURN(const Json old_pod, ParseIfGiven(request.old_pod(), "old_pod"));
  const Json& sized = admitted.is_null() ? pod : admitted;

  absl::Status obstacle;
  for (const manifest::Need& need : manifest::NeedsOf(At(pod, "spec"))) {
    obstacle.Update(CheckNeed(need, request));
  }
  obstacle.Update(CheckNode(sized, request));
  for (const std::string& text : request.quotas()) {
    ASSIGN_OR_RETURN(const Json quota, ParseJson(text), WithContext(_, "quotas"));
    obstacle.Update(CheckQuota(quota, sized, old_pod, request));
  }
  v1::CheckPodResponse response;
  if (!obstacle.ok()) *response.mutable_obstacle() = rpc::ToProto(obstacle);
  return response;
}

}  // namespace lockstep::nodes
