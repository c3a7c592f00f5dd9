#include "lib/apply/live_versions.h"

#include <algorithm>

#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/manifest/state.h"

namespace lockstep::apply {

absl::StatusOr<std::vector<const Json*>> LiveVersions::VersionsOf(const kube::Resource& resource,
                                                                  const kube::Key& family) {
  const auto [entry, first] = lists_.try_emplace({resource.kind, family.ns});
  if (first) {
    entry->second =
        context_.client.List(resource, {.ns = family.ns, .label_selector = marks::kVersioned});
  }
  if (!entry->second.ok()) return WithContext(entry->second.status(), "listing its versions");

  const v1::Policy& policy = context_.options.policy;
  std::vector<const Json*> versions;
  for (const Json& version : *entry->second) {
    if (StringAt(version, "metadata", "annotations", marks::kVersionOf) == family.name &&
        !manifest::IsDeleting(version) &&
        (!policy.only_owned() || OwnerOf(version) == policy.owner())) {
      versions.push_back(&version);
    }
  }
  std::ranges::stable_sort(versions, {}, [](const Json* version) {
    return std::string_view(StringAt(*version, "metadata", "creationTimestamp"));
  });
  return versions;
}

const std::string& OwnerOf(const Json& object) {
  return StringAt(object, "metadata", "annotations", marks::kOwner);
}

bool IsConfig(const kube::Resource& resource) {
  return resource.api_version == "v1" &&
         (resource.kind == kube::kSecrets.kind || resource.kind == kube::kConfigMaps.kind);
}

}  // namespace lockstep::apply
