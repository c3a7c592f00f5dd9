#include "cli/mask.h"

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/manifest/credential.h"

namespace lockstep::cli {
namespace {

bool IsKeyOfACredential(const StringMap::value_type& entry) {
  return manifest::IsCredentialVariable(entry.first) || entry.first == "ca.crt";
}

bool IsCredential(const preview::Source& source) {
  return !source.holds.empty() && source.data->contains("transport_url") &&
         std::ranges::all_of(*source.data, IsKeyOfACredential);
}

}  // namespace

const char* MaskedSources::MaskFor(const Place& place, const std::string& value) const {
  const size_t hash = absl::HashOf(value);
  const bool has_changed = before_ != nullptr && before_->HasSeenOnlyOthers(place, hash);
  const absl::MutexLock lock(mu_);
  seen_[place].insert(hash);
  return has_changed ? kChangedMask : kMask;
}

bool MaskedSources::HasSeenOnlyOthers(const Place& place, size_t hash) const {
  const absl::MutexLock lock(mu_);
  const auto seen = seen_.find(place);
  return seen != seen_.end() && !seen->second.contains(hash);
}

// A URL keeps its shape if the password stands in it as a login does, and is masked whole
// otherwise.
StringMap MaskedSources::MaskCredential(const Place& place, StringMap credential) const {
  const char* mask = MaskFor(place, credential["password"]);
  const std::string login = absl::StrCat(":", UrlEncode(credential["password"]), "@");
  for (const std::string_view key : marks::kSecretKeys) {
    std::string& value = credential[std::string(key)];
    const bool keeps_shape =
        key != "password" &&
        absl::StrReplaceAll({{login, absl::StrCat(":", mask, "@")}}, &value) > 0;
    if (!keeps_shape) value = mask;
  }
  // Admission may have added any key.
  for (auto& entry : credential) {
    if (!IsKeyOfACredential(entry)) entry.second = mask;
  }
  return credential;
}

absl::StatusOr<preview::Source> MaskedSources::Read(const std::string& node,
                                                    const kube::Resource& resource,
                                                    const kube::Key& key) const {
  ASSIGN_OR_RETURN(preview::Source source, real_.Read(node, resource, key));
  if (resource.kind != kube::kSecrets.kind) return source;
  StringMap data = *source.data;
  if (IsCredential(source)) {
    data = MaskCredential({node, "password"}, std::move(data));
  } else {
    for (auto& [name, value] : data) value = MaskFor({node, name}, value);
  }
  source.data = std::make_shared<const StringMap>(std::move(data));
  return source;
}

preview::Children MaskedSources::Masked(preview::Children children) const {
  children.configs.clear();
  for (auto& [alias, user] : children.users) {
    if (user.credential.empty()) continue;
    const Place place(children.node, alias + "/password");
    user.credential = PackedMap(MaskCredential(place, user.credential.Unpack()));
  }
  return children;
}

}  // namespace lockstep::cli
