#include "lib/apply/catalog.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "lib/base/status.h"
#include "lib/kube/error.h"

namespace lockstep::apply {
namespace {

absl::StatusOr<Json> Discover(const kube::Client& client, const std::string& api_version) {
  ASSIGN_OR_RETURN(const std::string path, kube::PathOf({api_version, "", "any"}, {}));
  absl::StatusOr<Json> list = client.Send({.path = std::string(absl::StripSuffix(path, "/any"))});
  if (ReasonOf(list.status()) != kube::kUnknownResource) return list;
  // A wrong URL gives 404 too, but then for the core group as well.
  if (api_version == "v1") return absl::UnavailableError("the server is not a Kubernetes API");
  RETURN_IF_ERROR(Discover(client, "v1").status());
  return Json();
}

}  // namespace

absl::StatusOr<kube::Resource> Catalog::Find(const std::string& api_version,
                                             const std::string& kind) {
  if (!versions_.contains(api_version)) versions_[api_version] = Discover(client_, api_version);
  const absl::StatusOr<Json>& list = versions_[api_version];
  RETURN_IF_ERROR(list.status());
  for (const Json& resource : At(*list, "resources")) {
    const std::string& plural = StringAt(resource, "name");
    if (StringAt(resource, "kind") == kind && !absl::StrContains(plural, '/')) {
      return kube::Resource{api_version, kind, plural,
                            BoolAt(resource, "namespaced").value_or(true)};
    }
  }
  return WithReason(absl::FailedPreconditionError(
                        absl::StrCat("the cluster has no kind ", kind, " in ", api_version)),
                    kube::kUnknownResource);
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
