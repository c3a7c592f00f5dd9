#include "services/naming/mark_names.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/manifest/references.h"
#include "services/naming/input.h"

namespace lockstep::naming {
namespace {

constexpr std::string_view kDomain = "lockstep.dev";
constexpr size_t kMostSlips = 2;

// What follows "lockstep.dev/" in the annotations that people set.
constexpr auto kSetByPeople =
    std::to_array<std::string_view>({"abandon", "adopt", "approve", "holds", "ignore", "naming",
                                     "prune", "replace", "restart", "rotate", "template"});

// And in those that Lockstep sets, which the output of `kubectl get` has. `make lint` checks that
// each name in the source is in one of the two lists.
constexpr auto kSetByLockstep = std::to_array<std::string_view>(
    {"applied",    "as",       "backup",      "backup-content", "backup-of",       "backup-parts",
     "changed-at", "copy-of",  "drain",       "drained",        "guards-children", "issued-at",
     "issued-for", "node",     "node-uid",    "owner",          "password-source", "pod-hash",
     "reused",     "revision", "rights",      "rotated-for",    "saved-holds",     "serial",
     "server",     "set",      "set-restart", "set-rotate",     "system-trust",    "updated-at",
     "version-of", "versioned"});

bool IsSetByPeople(std::string_view name) { return std::ranges::count(kSetByPeople, name) > 0; }

bool IsKnown(std::string_view key) {
  return absl::ConsumePrefix(&key, absl::StrCat(kDomain, "/")) &&
         (IsSetByPeople(key) || std::ranges::count(kSetByLockstep, key) > 0);
}

// The name in `key`, in lower case, if the key is meant for Lockstep. Under a domain that is only
// near ours, which may be someone else's, the name must be one of ours.
std::optional<std::string> NameMeantForUs(std::string_view key) {
  // The API server refuses longer keys.
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(absl::AsciiStrToLower(key.substr(0, 320)), absl::MaxSplits('/', 1));
  const auto& [domain, name] = parts;
  const bool near = domain.substr(0, domain.find('.')) == "lockstep" ||
                    EditDistance(domain, kDomain) <= kMostSlips;
  if (domain == kDomain || (near && IsSetByPeople(name))) return name;
  return std::nullopt;
}

std::string Suggestion(std::string_view name) {
  const auto distance = [&](std::string_view known) { return EditDistance(name, known); };
  const std::string_view nearest = std::ranges::min(kSetByPeople, {}, distance);
  if (distance(nearest) <= kMostSlips)
    return absl::StrCat("did you mean ", kDomain, "/", nearest, "?");
  return absl::StrCat("there are ", absl::StrJoin(kSetByPeople, ", "));
}

absl::Status CheckMetadata(const Json& metadata) {
  for (const auto& [key, value] : AsStringMap(At(metadata, "annotations"))) {
    const std::optional<std::string> name = NameMeantForUs(key);
    if (!name || IsKnown(key)) continue;
    return InvalidManifest(absl::StrCat("the annotation ", Abbreviate(key, 100),
                                        " means nothing to Lockstep; ", Suggestion(*name)));
  }
  for (const auto& [key, value] : AsStringMap(At(metadata, "labels"))) {
    const std::optional<std::string> name = NameMeantForUs(key);
    if (!name || !IsSetByPeople(*name)) continue;
    return InvalidManifest(
        absl::StrCat(kDomain, "/", *name, " works only as an annotation, and here it is a label"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckMarkNames(const Json& manifest) {
  RETURN_IF_ERROR(CheckMetadata(At(manifest, "metadata")));
  const Json* pod = manifest::PodTemplate(manifest);
  return pod == nullptr ? absl::OkStatus() : CheckMetadata(At(*pod, "metadata"));
}

}  // namespace lockstep::naming
