#include "lib/apply/backups.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/base/crypto.h"
#include "lib/base/marks.h"
#include "lib/base/parallel.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/manifest/references.h"

namespace lockstep::apply {
namespace {

using marks::kBackupOf;

// Backups are stored in users' clusters, so none of these may change.
constexpr const char* kLabel = "lockstep.dev/backup";
constexpr const char* kPartCount = "lockstep.dev/backup-parts";
// On the copy of a binding, which has no data.
constexpr const char* kContent = "lockstep.dev/backup-content";

// An object can be larger than the 1 MiB that a Secret holds.
constexpr size_t kPartBytes = size_t{768} << 10;

bool IsBinding(const kube::Resource& resource) {
  return resource.api_version.starts_with("rbac.authorization.k8s.io/") &&
         resource.kind.ends_with("Binding");
}

// Such as "apps/Deployment/shop/web". It is the same in every API version.
std::string IdentityOf(const Result& object) {
  const Record::Id id(object.resource, object.key, /*family=*/false);
  return absl::StrCat(id.group, id.kind, "/", id.key.ToString());
}

std::string PartName(const Result& object, size_t index) {
  return absl::StrCat("lockstep-backup-", ShortHash(IdentityOf(object), 16), "-", index);
}

// The objects that hold `manifest`, without their metadata.
absl::StatusOr<std::vector<Json>> Split(const Result& object, const std::string& manifest) {
  std::vector<Json> parts;
  if (IsBinding(object.resource)) {
    ASSIGN_OR_RETURN(parts.emplace_back(), ParseJson(manifest));
    parts.back()["metadata"] = {{"annotations", {{kContent, manifest}}}};
    return parts;
  }
  for (const std::string_view text : absl::StrSplit(manifest, absl::ByLength(kPartBytes))) {
    parts.push_back({{"apiVersion", "v1"},
                     {"kind", "Secret"},
                     {"type", kLabel},
                     {"data", {{"manifest", absl::Base64Escape(text)}}}});
  }
  return parts;
}

std::string ContentOf(const Json& part) {
  if (StringAt(part, "kind") != kube::kSecrets.kind) {
    return StringAt(part, "metadata", "annotations", kContent);
  }
  return DecodeBase64(StringAt(part, "data", "manifest")).value_or("");
}

}  // namespace

Backups::Location Backups::LocationOf(const Result& object) const {
  if (IsBinding(object.resource)) return {object.resource, object.key.ns, &context_.client};
  const std::string& ns =
      object.key.ns.empty() ? context_.options.default_namespace : object.key.ns;
  return {kube::kSecrets, ns, &context_.observer};
}

const WatchedBackups* Backups::WatchOn(const Result& object) const {
  return IsBinding(object.resource) ? nullptr : context_.watched_backups;
}

void Backups::Load(const std::vector<const Result*>& objects) {
  std::vector<Location> locations;
  {
    const absl::MutexLock lock(mu_);
    for (const Result* object : objects) {
      Location location = LocationOf(*object);
      const WatchedBackups* watch = WatchOn(*object);
      if (watch != nullptr && !watch->HasAny(location.ns, IdentityOf(*object))) continue;
      if (listed_.try_emplace(location.Id()).second) locations.push_back(std::move(location));
    }
  }
  ParallelFor(locations.size(), kWidth, [&](size_t i) {
    const Location& location = locations[i];
    const auto found =
        location.client->List(location.resource, {.ns = location.ns, .label_selector = kLabel});
    const absl::MutexLock lock(mu_);
    listed_[location.Id()] = found.status();
    for (const Json& part : found.value_or(std::vector<Json>())) {
      parts_[{location.Id(), StringAt(part, "metadata", "annotations", kBackupOf)}].push_back(part);
    }
  });
}

absl::Status Backups::LoadError(const Result& object) const {
  const absl::MutexLock lock(mu_);
  const auto listed = listed_.find(LocationOf(object).Id());
  if (listed == listed_.end() || absl::IsPermissionDenied(listed->second)) return absl::OkStatus();
  return listed->second;
}

std::vector<Json> Backups::PartsOf(const Result& object) const {
  const absl::MutexLock lock(mu_);
  if (parts_.empty()) return {};
  const auto found = parts_.find({LocationOf(object).Id(), IdentityOf(object)});
  return found == parts_.end() ? std::vector<Json>() : found->second;
}

std::string Backups::Find(const Result& object) const {
  // There are too few parts for their names to sort otherwise than their numbers.
  const std::vector<Json> parts = PartsOf(object);
  std::string manifest;
  for (const Json& part : parts) {
    if (StringAt(part, "metadata", "annotations", kPartCount) != absl::StrCat(parts.size())) {
      return "";
    }
    manifest += ContentOf(part);
  }
  return kube::Key::Of(ParseJson(manifest).value_or(Json())) == object.key ? manifest : "";
}

absl::Status Backups::Store(const Result& object, const std::string& manifest) {
  const Location location = LocationOf(object);
  const bool dry_run = context_.options.dry_run;
  {
    const absl::MutexLock lock(mu_);
    const auto listed = listed_.find(location.Id());
    if (listed != listed_.end()) RETURN_IF_ERROR(listed->second);
  }
  if (!dry_run) RETURN_IF_ERROR(Erase(object));
  ASSIGN_OR_RETURN(std::vector<Json> parts, Split(object, manifest));
  // A workload needs its broker users if it is put back.
  const StringMap held = manifest::HeldUsers(ParseJson(manifest).value_or(Json()));
  if (!held.empty()) parts.front()["metadata"]["annotations"][marks::kHolds] = DumpJson(held);
  for (size_t i = 0; i < parts.size(); ++i) {
    Json& metadata = parts[i]["metadata"];
    metadata["name"] = PartName(object, i);
    if (!location.ns.empty()) metadata["namespace"] = location.ns;
    metadata["labels"][kLabel] = "true";
    metadata["annotations"][kBackupOf] = IdentityOf(object);
    metadata["annotations"][kPartCount] = absl::StrCat(parts.size());
    // An apply can be repeated after a lost reply.
    ASSIGN_OR_RETURN(Json stored,
                     location.client->Apply(location.resource, parts[i], {.dry_run = dry_run}));
    if (dry_run) continue;
    if (const WatchedBackups* watch = WatchOn(object)) {
      RETURN_IF_ERROR(watch->CatchUp(kube::Key::Of(stored)));
    }
    const absl::MutexLock lock(mu_);
    parts_[{location.Id(), IdentityOf(object)}].push_back(std::move(stored));
  }
  return absl::OkStatus();
}

absl::Status Backups::Erase(const Result& object) {
  const Location location = LocationOf(object);
  for (const Json& part : PartsOf(object)) {
    RETURN_IF_ERROR(location.client
                        ->Delete(location.resource, kube::Key::Of(part),
                                 {.uid = StringAt(part, "metadata", "uid")})
                        .status());
  }
  const absl::MutexLock lock(mu_);
  parts_.erase({location.Id(), IdentityOf(object)});
  return absl::OkStatus();
}

}  // namespace lockstep::apply
