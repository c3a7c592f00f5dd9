#include <map>

#include "absl/strings/str_cat.h"
#include "lib/base/crypto.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/manifest/digest.h"
#include "lib/manifest/references.h"
#include "lib/rpc/convert.h"
#include "services/naming/input.h"
#include "services/naming/naming.h"

namespace lockstep::naming {
namespace {

constexpr size_t kMinKeyBytes = 16;
constexpr size_t kSuffixLength = 10;
constexpr size_t kMaxConfigName = 253;
// A Job's name becomes a label of its pods. An indexed Job adds up to six characters for hostnames.
constexpr size_t kMaxJobName = 57;

// Names are stored in users' clusters, so this must never change.
std::string GenerateName(std::string_view key, std::string_view scope,
                         const v1::NamedManifest& version, std::string_view digest,
                         size_t max_length) {
  std::string message;
  for (const std::string_view part :
       std::initializer_list<std::string_view>{scope, version.kind(), version.version_of()}) {
    absl::StrAppend(&message, part.size(), ":", part);
  }
  absl::StrAppend(&message, digest);
  const std::string suffix = ToNameCharacters(HmacSha256(key, message).substr(0, kSuffixLength));
  return SuffixedName(version.version_of(), suffix, max_length);
}

// Of several with equal content, the least name wins, so that every pass chooses the same.
void NameConfig(std::string_view key, const v1::Bundle& bundle, v1::NamedManifest& version) {
  for (const v1::LiveVersion& live : bundle.live()) {
    if (live.digest() == version.digest() && live.version_of() == version.version_of() &&
        live.kind() == version.kind() && (!version.reused() || live.name() < version.name())) {
      version.set_name(live.name());
      version.set_reused(true);
    }
  }
  if (version.reused()) return;
  version.set_name(GenerateName(key, bundle.scope(), version, version.digest(), kMaxConfigName));
}

absl::StatusOr<v1::NamedBundle> NameBundle(const v1::NameVersionsRequest& request,
                                           const v1::Bundle& bundle) {
  RETURN_IF_ERROR(CheckBatchSize(std::max(bundle.manifests_size(), bundle.live_size())));
  v1::NamedBundle result;
  std::vector<Json> manifests;
  std::map<manifest::Reference, std::string> names;
  for (const std::string& text : bundle.manifests()) {
    absl::StatusOr<Json> read = ReadManifest(text);
    if (!read.ok()) return WithContext(read.status(), absl::StrCat("manifest ", manifests.size()));
    const Json& object = manifests.emplace_back(*std::move(read));
    v1::NamedManifest& named = *result.add_manifests();
    named.set_kind(StringAt(object, "kind"));
    named.set_name(StringAt(object, "metadata", "name"));
    if (!IsVersioned(object)) continue;
    named.set_version_of(named.name());
    if (!IsConfig(object)) continue;

    named.set_digest(manifest::ContentDigest(object));
    const bool unkeyed = request.unkeyed_config_maps() && named.kind() == "ConfigMap";
    NameConfig(unkeyed ? std::string_view() : request.key(), bundle, named);
    if (!names.insert({{named.kind(), named.version_of()}, named.name()}).second) {
      return InvalidManifest(
          absl::StrCat(named.kind(), " ", named.version_of(), " is given twice"));
    }
  }

  for (int i = 0; i < result.manifests_size(); ++i) {
    Json& object = manifests[i];
    v1::NamedManifest& named = *result.mutable_manifests(i);
    manifest::RewriteReferences(object, names);
    if (!named.version_of().empty()) {
      // A Job is named after its references are rewritten, so that new config runs it again.
      if (!IsConfig(object)) {
        named.set_name(GenerateName("", bundle.scope(), named, Sha256(DumpJson(At(object, "spec"))),
                                    kMaxJobName));
      }
      object["metadata"]["name"] = named.name();
      object["metadata"]["annotations"][marks::kVersionOf] = named.version_of();
    }
    named.set_manifest(DumpJson(object));
  }
  return result;
}

}  // namespace

absl::StatusOr<v1::NameVersionsResponse> NameVersions(const v1::NameVersionsRequest& request) {
  RETURN_IF_ERROR(CheckBatchSize(request.bundles_size()));
  if (request.key().size() < kMinKeyBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("the key must have at least ", kMinKeyBytes, " random bytes"));
  }
  v1::NameVersionsResponse response;
  for (const v1::Bundle& bundle : request.bundles()) {
    absl::StatusOr<v1::NamedBundle> named = NameBundle(request, bundle);
    if (named.ok()) {
      *response.add_bundles() = *std::move(named);
    } else {
      *response.add_bundles()->mutable_error() = rpc::ToProto(named.status());
    }
  }
  return response;
}

}  // namespace lockstep::naming
