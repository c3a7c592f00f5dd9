#include "cli/mask.h"

#include "absl/strings/str_replace.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/manifest/credential.h"

namespace lockstep::cli {
namespace {

// A URL keeps its shape if the password stands in it as it is, and is masked whole otherwise.
StringMap MaskCredential(StringMap credential) {
  const std::string password = credential["password"];
  for (const char* key : marks::kSecretKeys) {
    std::string& value = credential[key];
    if (absl::StrReplaceAll({{password, kMask}}, &value) == 0) value = kMask;
  }
  return credential;
}

bool IsCredential(const preview::Source& source) {
  return !source.holds.empty() && source.data->contains("transport_url") &&
         std::ranges::all_of(*source.data, [](const auto& entry) {
           return manifest::IsCredentialVariable(entry.first);
         });
}

}  // namespace

absl::StatusOr<preview::Source> MaskedSources::Read(const std::string& node,
                                                    const kube::Resource& resource,
                                                    const kube::Key& key) const {
  ASSIGN_OR_RETURN(preview::Source source, real_.Read(node, resource, key));
  if (resource.kind != kube::kSecrets.kind) return source;
  StringMap data = *source.data;
  if (IsCredential(source)) {
    data = MaskCredential(std::move(data));
  } else {
    for (auto& [name, value] : data) value = kMask;
  }
  source.data = std::make_shared<const StringMap>(std::move(data));
  return source;
}

preview::Children Masked(preview::Children children) {
  children.configs.clear();
  for (auto& [alias, user] : children.users) {
    if (user.credential.empty()) continue;
    user.credential = PackedMap(MaskCredential(user.credential.Unpack()));
  }
  return children;
}

}  // namespace lockstep::cli
