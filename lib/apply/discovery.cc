#include "lib/apply/discovery.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "lib/base/status.h"
#include "lib/base/time.h"
#include "lib/kube/error.h"

namespace lockstep::apply {
namespace {

constexpr const char* kCoreGroup = "/api/v1";
constexpr absl::Duration kRecentFor = absl::Seconds(5);

absl::StatusOr<std::string> DiscoveryPath(const std::string& api_version) {
  ASSIGN_OR_RETURN(const std::string path, kube::PathOf({api_version, "", "any"}, {}));
  return std::string(absl::StripSuffix(path, "/any"));
}

}  // namespace

std::optional<kube::Resource> RecentKinds::Find(const std::string& api_version,
                                                const std::string& kind) const {
  const absl::MutexLock lock(mu_);
  const auto entry = entries_.find({api_version, kind});
  if (entry == entries_.end() || entry->second.expires < MonotonicClock().TimeNow()) {
    return std::nullopt;
  }
  return entry->second.resource;
}

void RecentKinds::Add(const kube::Resource& resource) {
  const absl::MutexLock lock(mu_);
  entries_[{resource.api_version, resource.kind}] = {resource,
                                                     MonotonicClock().TimeNow() + kRecentFor};
}

const absl::StatusOr<Json>& Discovery::Discover(const std::string& path) {
  {
    const absl::MutexLock lock(mu_);
    if (const auto known = answers_.find(path); known != answers_.end()) return known->second;
  }
  absl::StatusOr<Json> answer = client_.Send({.path = path});
  if (ReasonOf(answer.status()) == kube::kUnknownResource) {
    // A wrong URL gives 404 too, but then for the core group as well.
    const absl::Status core = path == kCoreGroup
                                  ? absl::UnavailableError("the server is not a Kubernetes API")
                                  : Discover(kCoreGroup).status();
    answer = core.ok() ? absl::StatusOr<Json>(Json()) : absl::StatusOr<Json>(core);
  }
  const absl::MutexLock lock(mu_);
  return answers_.try_emplace(path, std::move(answer)).first->second;
}

absl::StatusOr<kube::Resource> Discovery::Find(const std::string& api_version,
                                               const std::string& kind) {
  if (recent_ != nullptr) {
    if (auto known = recent_->Find(api_version, kind)) return *std::move(known);
  }
  ASSIGN_OR_RETURN(const std::string path, DiscoveryPath(api_version));
  const absl::StatusOr<Json>& list = Discover(path);
  RETURN_IF_ERROR(list.status());
  for (const Json& resource : At(*list, "resources")) {
    const std::string& plural = StringAt(resource, "name");
    if (StringAt(resource, "kind") != kind || absl::StrContains(plural, '/')) continue;
    kube::Resource found{api_version, kind, plural, BoolAt(resource, "namespaced").value_or(true)};
    if (recent_ != nullptr) recent_->Add(found);
    return found;
  }
  return WithReason(absl::FailedPreconditionError(
                        absl::StrCat("the cluster has no kind ", kind, " in ", api_version)),
                    kube::kUnknownResource);
}

absl::StatusOr<kube::Resource> Discovery::FindInAnyVersion(const std::string& api_version,
                                                           const std::string& kind) {
  absl::StatusOr<kube::Resource> found = Find(api_version, kind);
  if (ReasonOf(found.status()) != kube::kUnknownResource) return found;
  ASSIGN_OR_RETURN(const std::string path, DiscoveryPath(api_version));
  const absl::StatusOr<Json>& group = Discover(path.substr(0, path.rfind('/')));
  RETURN_IF_ERROR(group.status());
  for (const Json& version : At(*group, "versions")) {
    if (!version.contains("groupVersion")) continue;
    absl::StatusOr<kube::Resource> other = Find(StringAt(version, "groupVersion"), kind);
    if (ReasonOf(other.status()) != kube::kUnknownResource) return other;
  }
  return found;
}

std::vector<kube::Resource> DefinedBy(const Json& manifest) {
  std::vector<kube::Resource> resources;
  if (StringAt(manifest, "kind") != "CustomResourceDefinition") return resources;
  const Json& spec = At(manifest, "spec");
  for (const Json& version : At(spec, "versions")) {
    resources.push_back({absl::StrCat(StringAt(spec, "group"), "/", StringAt(version, "name")),
                         StringAt(spec, "names", "kind"), StringAt(spec, "names", "plural"),
                         StringAt(spec, "scope") == "Namespaced"});
  }
  return resources;
}

}  // namespace lockstep::apply
