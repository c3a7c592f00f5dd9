#include <algorithm>
#include <map>
#include <tuple>

#include "lib/base/status.h"
#include "lib/rpc/convert.h"
#include "services/naming/input.h"
#include "services/naming/naming.h"

namespace lockstep::naming {
namespace {

using Family = std::vector<const v1::StoredVersion*>;

absl::Time Created(const v1::StoredVersion* version) {
  return rpc::FromProto(version->create_time());
}

// Returns when the next grace period ends.
absl::Time CollectFamily(Family family, const v1::VersionGroup& group, absl::Time now,
                         v1::Collection& collection) {
  std::ranges::sort(family, {}, [](const v1::StoredVersion* version) {
    return std::tuple(Created(version), version->current(), std::string_view(version->name()));
  });
  const auto unused = [](const v1::StoredVersion* version) {
    return !version->current() && !version->in_use();
  };
  const bool wanted = std::ranges::any_of(family, &v1::StoredVersion::current);
  int64_t surplus = std::ranges::count_if(family, unused) - int64_t{wanted ? group.keep() : 0};

  absl::Time recheck = absl::InfiniteFuture();
  for (size_t i = 0; i < family.size() && surplus > 0; ++i) {
    if (!unused(family[i])) continue;
    --surplus;
    const absl::Time superseded = Created(family[std::min(i + 1, family.size() - 1)]);
    const absl::Time due = superseded + rpc::FromProto(group.grace());
    if (due <= now) {
      *collection.add_removable() = *family[i];
    } else {
      recheck = std::min(recheck, due);
    }
  }
  return recheck;
}

v1::Collection CollectGroup(const v1::VersionGroup& group, absl::Time now) {
  v1::Collection collection;
  std::map<std::pair<std::string_view, std::string_view>, Family> families;
  for (const v1::StoredVersion& version : group.versions()) {
    if (version.name().empty() || version.version_of().empty() || !version.has_create_time()) {
      *collection.mutable_error() = rpc::ToProto(
          absl::InvalidArgumentError("each version needs name, version_of and create_time"));
      return collection;
    }
    families[{version.kind(), version.version_of()}].push_back(&version);
  }
  absl::Time recheck = absl::InfiniteFuture();
  for (auto& [name, family] : families) {
    recheck = std::min(recheck, CollectFamily(std::move(family), group, now, collection));
  }
  if (recheck != absl::InfiniteFuture()) *collection.mutable_recheck_time() = rpc::ToProto(recheck);
  return collection;
}

}  // namespace

absl::StatusOr<v1::CollectVersionsResponse> CollectVersions(
    const v1::CollectVersionsRequest& request) {
  RETURN_IF_ERROR(CheckBatchSize(request.groups_size()));
  if (!request.has_now()) return absl::InvalidArgumentError("now is not set");
  v1::CollectVersionsResponse response;
  for (const v1::VersionGroup& group : request.groups()) {
    *response.add_collections() = CollectGroup(group, rpc::FromProto(request.now()));
  }
  return response;
}

}  // namespace lockstep::naming
