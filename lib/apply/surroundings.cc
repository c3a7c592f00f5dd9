#include "lib/apply/surroundings.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/kube/error.h"
#include "lib/manifest/state.h"
#include "lib/rpc/convert.h"

namespace lockstep::apply {
namespace {

const std::vector<kube::Resource> kWorthNaming = {
    kube::kSecrets,
    kube::kConfigMaps,
    kube::kClaims,
    {"v1", "Service", "services"},
    {"apps/v1", "Deployment", "deployments"},
    {"apps/v1", "StatefulSet", "statefulsets"},
    {"apps/v1", "DaemonSet", "daemonsets"},
};

const kube::Resource kRoleBindings{"rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings"};
const kube::Resource kClusterRoleBindings{"rbac.authorization.k8s.io/v1", "ClusterRoleBinding",
                                          "clusterrolebindings", false};

// Owner references can form a cycle.
constexpr int kMostGenerations = 8;

// One served version is enough, since each shows the same objects.
std::vector<kube::Resource> ServedBy(const Json& definition) {
  const std::vector<kube::Resource> versions = DefinedBy(definition);
  for (size_t i = 0; const Json& version : At(definition, "spec", "versions")) {
    if (BoolAt(version, "served").value_or(false)) return {versions[i]};
    ++i;
  }
  return {};
}

// A missing right is the lesser error, and must not hide another.
void KeepGraver(absl::Status& kept, const absl::Status& other) {
  if (!other.ok() && (kept.ok() || !absl::IsPermissionDenied(other))) kept = other;
}

}  // namespace

v1::Dependents Surroundings::DependentsOf(const Json& live) {
  const kube::Resource resource{StringAt(live, "apiVersion"), StringAt(live, "kind"), ""};
  const kube::Key key = kube::Key::Of(live);
  const bool is_namespace = resource.api_version == "v1" && resource.kind == kube::kNamespaces.kind;
  const bool is_definition = IsDefinition(resource);
  // Listing every Secret of the cluster would cost too much, so there only claims are looked for.
  const Listing& listing = is_namespace     ? List(kWorthNaming, key.name)
                           : is_definition  ? List(ServedBy(live), "")
                           : key.ns.empty() ? List({kube::kClaims}, "")
                                            : List(kWorthNaming, key.ns);
  v1::Dependents found;
  error_ = listing.error;
  for (const Json& object : listing.objects) {
    const Json& metadata = At(object, "metadata");
    if (manifest::IsDeleting(object) || deleted_.contains(StringAt(metadata, "uid"))) continue;
    if (is_namespace || is_definition ||
        GoesWith(StringAt(live, "metadata", "uid"), At(metadata, "ownerReferences"),
                 StringAt(metadata, "namespace"), 0)) {
      Add(object, found);
    }
  }
  *found.mutable_error() = rpc::ToProto(error_);
  if (!is_namespace) return found;
  WantedObjects staying = wanted_;
  staying.insert(kept_.begin(), kept_.end());
  for (const auto& [wanted_kind, wanted] : staying) {
    const bool listed = std::ranges::count(kWorthNaming, wanted_kind, &kube::Resource::kind) > 0;
    if (wanted.ns != key.name || listed) continue;
    Add({{"kind", wanted_kind}, {"metadata", {{"namespace", wanted.ns}, {"name", wanted.name}}}},
        found);
  }
  return found;
}

void Surroundings::Add(const Json& object, v1::Dependents& dependents) const {
  v1::Dependents::Dependent& dependent = *dependents.add_dependents();
  dependent.set_kind(StringAt(object, "kind"));
  dependent.set_name(StringAt(object, "metadata", "name"));
  const std::pair id{dependent.kind(), kube::Key::Of(object)};
  dependent.set_wanted(wanted_.contains(id) || kept_.contains(id));
  dependent.set_never_pruned(StringAt(object, "metadata", "annotations", "lockstep.dev/prune") ==
                             "never");
}

const Surroundings::Listing& Surroundings::List(const std::vector<kube::Resource>& resources,
                                                const std::string& ns) {
  const std::string first = resources.empty() ? "" : resources[0].api_version + resources[0].kind;
  const auto [entry, fresh] = listings_.try_emplace({first, ns});
  Listing& listing = entry->second;
  if (!fresh) return listing;
  const auto keep = [&](Json object) {
    object["metadata"].erase("managedFields");
    listing.objects.push_back(std::move(object));
  };
  for (const kube::Resource& resource : resources) {
    const kube::ListOptions options{.ns = ns, .metadata_only = true};
    const absl::Status status = context_.observer.ForEach(resource, options, keep).status();
    KeepGraver(listing.error, WithContext(status, "listing " + resource.plural));
  }
  return listing;
}

bool Surroundings::GoesWith(const std::string& uid, const Json& references, const std::string& ns,
                            int depth) {
  bool reaches_it = false;
  for (const Json& reference : references) {
    const std::string& owner = StringAt(reference, "uid");
    // The claim of an ephemeral volume is meant to go with its pod.
    if (StringAt(reference, "kind") == kube::kPods.kind) return false;
    if (deleted_.contains(owner)) continue;
    if (owner != uid && (depth == kMostGenerations ||
                         !GoesWith(uid, OwnersOfOwner(reference, ns), ns, depth + 1))) {
      return false;
    }
    reaches_it = true;
  }
  return reaches_it;
}

// An owner that cannot be read ends the chain, and sets `error_`.
Json Surroundings::OwnersOfOwner(const Json& reference, const std::string& ns) {
  const auto [entry, fresh] = owners_.try_emplace(StringAt(reference, "uid"));
  absl::StatusOr<Json>& owners = entry->second;
  if (fresh) {
    owners = ReadOwner(reference, ns);
    if (owners.ok()) owners = Json(At(*owners, "metadata", "ownerReferences"));
  }
  KeepGraver(error_,
             WithContext(owners.status(), absl::StrCat("reading ", StringAt(reference, "kind"), "/",
                                                       StringAt(reference, "name"))));
  return owners.value_or(Json());
}

// Null if the owner, or its whole kind, has gone.
absl::StatusOr<Json> Surroundings::ReadOwner(const Json& reference, const std::string& ns) const {
  const auto resource = context_.discovery.FindInAnyVersion(StringAt(reference, "apiVersion"),
                                                            StringAt(reference, "kind"));
  if (ReasonOf(resource.status()) == kube::kUnknownResource) return Json();
  RETURN_IF_ERROR(resource.status());
  const kube::Key key{resource->namespaced ? ns : "", StringAt(reference, "name")};
  absl::StatusOr<Json> owner = context_.observer.Find(*resource, key);
  if (absl::IsPermissionDenied(owner.status())) return context_.client.Find(*resource, key);
  return owner;
}

absl::StatusOr<v1::Grants> Surroundings::GrantsAround(const Json& live) const {
  const absl::StatusOr<Json> review = context_.client.Create(
      {"authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", false},
      {{"apiVersion", "authentication.k8s.io/v1"}, {"kind", "SelfSubjectReview"}},
      {.dry_run = true});
  RETURN_IF_ERROR(WithContext(review.status(), "finding out as whom this runs"));
  v1::Grants grants;
  grants.set_username(StringAt(*review, "status", "userInfo", "username"));
  for (std::string& group : AsStrings(At(*review, "status", "userInfo", "groups"))) {
    grants.add_groups(std::move(group));
  }

  const auto add = [&](Json binding) {
    binding["metadata"].erase("managedFields");
    v1::Grants::Binding& added = *grants.add_bindings();
    added.set_wanted(wanted_.contains({StringAt(binding, "kind"), kube::Key::Of(binding)}));
    added.set_object(DumpJson(binding));
  };
  const std::string& ns = StringAt(live, "metadata", "namespace");
  for (const kube::Resource& resource : {kRoleBindings, kClusterRoleBindings}) {
    const kube::ListOptions options{.ns = ns.empty() ? context_.options.default_namespace : ns};
    const absl::Status status = context_.client.ForEach(resource, options, add).status();
    if (!absl::IsPermissionDenied(status)) RETURN_IF_ERROR(status);
  }
  return grants;
}

}  // namespace lockstep::apply
