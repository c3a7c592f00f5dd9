#include "lib/apply/admitted.h"

#include <ranges>

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/manifest/digest.h"

namespace lockstep::apply {
namespace {

// The digest of a stored Secret without the keys that admission added, which have no manager.
std::string DigestAsSent(const Json& secret) {
  Json sent = {{"kind", "Secret"}, {"type", At(secret, "type")}};
  for (const Json& entry : At(secret, "metadata", "managedFields")) {
    for (const char* section : {"f:data", "f:stringData"}) {
      for (const auto& field : At(entry, "fieldsV1", section).items()) {
        if (!field.key().starts_with("f:")) continue;
        const std::string key = field.key().substr(2);
        if (At(secret, "data").contains(key)) sent["data"][key] = At(secret, "data", key);
      }
    }
  }
  return manifest::ContentDigest(sent);
}

const Json* FindNewest(std::span<const Json* const> versions, const std::string& digest) {
  for (const Json* version : std::views::reverse(versions)) {
    if (DigestAsSent(*version) == digest) return version;
  }
  return nullptr;
}

// What DigestAsSent() would give for a new version.
absl::StatusOr<std::string> TryCreating(const Context& context, Json manifest) {
  Json& name = manifest["metadata"]["name"];
  name = SuffixedName(AsString(name), "dry-run", 253);
  ASSIGN_OR_RETURN(const Json admitted,
                   context.client.Create(kube::kSecrets, manifest, {.dry_run = true}));
  return DigestAsSent(admitted);
}

}  // namespace

absl::StatusOr<const Json*> FindAdmitted(const Context& context, const Json& manifest,
                                         std::span<const Json* const> versions) {
  const std::string written = manifest::ContentDigest(manifest);
  if (const Json* same = FindNewest(versions, written)) return same;

  const absl::StatusOr<std::string> admitted = TryCreating(context, manifest);
  // The real creation will be refused too, and report why.
  if (absl::IsInvalidArgument(admitted.status()) || absl::IsPermissionDenied(admitted.status())) {
    return nullptr;
  }
  RETURN_IF_ERROR(admitted.status());
  if (*admitted == written) return nullptr;
  if (const Json* same = FindNewest(versions, *admitted)) return same;

  ASSIGN_OR_RETURN(const std::string again, TryCreating(context, manifest));
  if (again == *admitted) return nullptr;
  return WithReason(
      absl::FailedPreconditionError(
          "admission gives it other values each time, so every run would make a new version; pass "
          "--set, which keeps what is needed to recognise one"),
      kUnstableContent);
}

}  // namespace lockstep::apply
