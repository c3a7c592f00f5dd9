#include "lib/preview/observe.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/preview/rivals.h"

namespace lockstep::preview {
namespace {

namespace set_api = api::configured_daemon_set;

// `content` is what the revision is a digest of.
absl::Status ReadSource(const set_api::ValuesFrom& entry, Inputs& inputs, Json& content) {
  const manifest::Reference reference = ReferenceOf(entry);
  if (manifest::IsTemplate(reference.name)) return absl::OkStatus();
  ASSIGN_OR_RETURN(
      Source source,
      inputs.reader->Read("", ConfigResource(reference.kind), {inputs.set->key.ns, reference.name}),
      WithContext(_, "valuesFrom"));
  const auto& data = inputs.sources.emplace_back(ValueSourceOf(entry, *source.data)).data();
  content["sources"].push_back(StringMap(data.begin(), data.end()));
  inputs.source_digests[absl::StrCat(reference.kind, "/", reference.name)] =
      inputs.DigestOf(content["sources"].back());
  if (!source.holds.empty()) inputs.held_sources.push_back(std::move(source));
  return absl::OkStatus();
}

absl::Status ReadSharedUser(const Caches& caches, const set_api::FurtherUser& entry, Inputs& inputs,
                            Json& content) {
  const kube::Key key{inputs.set->key.ns, entry.name};
  const auto user = caches.amqp_users.Get(key);
  if (user == nullptr) {
    return WithReason(absl::NotFoundError(
                          absl::StrCat("AMQPUser ", key.ToString(), " does not exist; create it")),
                      "AMQPUserNotFound");
  }
  // Its deletion waits for our pods, so no further one may come to hold it.
  if (user->deleting || user->IsRevoked() || user->status.secret_name.empty()) {
    const std::string why =
        user->deleting ? "it is being deleted" : view::ReadHealth(user->conditions).message;
    return WithReason(absl::FailedPreconditionError(
                          absl::StrCat("AMQPUser ", key.name, " has no credential to give: ", why)),
                      "CredentialNotReady");
  }
  ASSIGN_OR_RETURN(Source source,
                   inputs.reader->Read("", kube::kSecrets, {key.ns, user->status.secret_name}));
  Json& revised = content["users"][entry.as] = {{"credential", *source.data}};
  for (const auto& vhost : user->spec.vhosts) revised["vhosts"].push_back(vhost.name);
  inputs.source_digests["AMQPUser/" + key.name] = inputs.DigestOf(revised);
  inputs.shared_users[entry.as] = {user, source.data};
  inputs.held_sources.push_back(std::move(source));
  return absl::OkStatus();
}

absl::Status CheckScope(const Json& resource, const Inputs& inputs) {
  const std::string& api_version = StringAt(resource, "apiVersion");
  const std::string& kind = StringAt(resource, "kind");
  // The nodes service has words for that.
  if (manifest::IsTemplate(api_version + kind)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const bool is_namespaced, inputs.reader->IsNamespaced(api_version, kind));
  const std::string& ns = StringAt(resource, "metadata", "namespace");
  if (is_namespaced && (ns.empty() || ns == inputs.set->key.ns)) return absl::OkStatus();
  const std::string what =
      is_namespaced ? "metadata.namespace is another" : absl::StrCat(kind, " is cluster-scoped");
  return WithReason(absl::InvalidArgumentError(absl::StrCat(
                        what, ", and only objects in the set's namespace can be made for a node")),
                    "InvalidSpec");
}

bool IsChild(const view::Marked& object, const Inputs& inputs) {
  const view::ConfiguredDaemonSet& set = *inputs.set;
  // `kubectl delete --cascade=orphan` takes away the owner reference, and asks us to let go.
  const bool is_let_go = set.deleting && object.controller_uid != set.uid &&
                         !(inputs.keeps_children && object.owned_by_node);
  return object.Owner(kube::kConfiguredDaemonSets) == set.key && !is_let_go;
}

template <typename T>
std::shared_ptr<const T> Child(const kube::Cache<T>& cache, const Inputs& inputs,
                               const kube::Key& key) {
  std::shared_ptr<const T> object = cache.Get(key);
  return object != nullptr && IsChild(*object, inputs) ? object : nullptr;
}

User WithCredential(const Caches& caches, std::shared_ptr<const view::AmqpUser> object) {
  const auto secret = caches.secrets.Get({object->key.ns, object->status.secret_name});
  const bool is_its_own = secret != nullptr && secret->Owner(kube::kAmqpUsers) == object->key;
  return {std::move(object), is_its_own ? secret->credential : PackedMap()};
}

bool IsSaved(const Version& version, const std::optional<SavedPod>& saved) {
  if (!saved) return false;
  const auto found = saved->versions.find(version.PlainReference());
  return found != saved->versions.end() && found->second == version.config->key.name;
}

bool IsOwnUser(const view::ConfiguredDaemonSet& set, const std::string& node,
               const std::string& name) {
  const auto has_that_child = [&](const set_api::FurtherUser& user) {
    return ChildKey(set.key, node, user.as).name == name;
  };
  return ChildKey(set.key, node).name == name ||
         std::ranges::any_of(set.spec.amqp_users, has_that_child);
}

bool IsRestorable(const Caches& caches, const view::ConfiguredDaemonSet& set,
                  const Children& children) {
  const bool runs = children.pod != nullptr && !children.pod->deleting && !children.pod->finished;
  if (runs || !children.saved) return false;
  const auto is_kept = [&](const Version& version) {
    return !version.config->deleting && IsSaved(version, children.saved);
  };
  if (std::ranges::count_if(children.configs, is_kept) < std::ssize(children.saved->versions)) {
    return false;
  }
  // A deadline or a revocation deletes a broker user whatever holds it, and its Secrets with it.
  return std::ranges::all_of(children.saved->holds, [&](const auto& hold) {
    const auto secrets =
        caches.secrets.Find(view::OwnedBy(kube::kAmqpUsers, {set.key.ns, hold.first}));
    const bool is_unknown = secrets.empty() && !IsOwnUser(set, children.node, hold.first);
    return is_unknown || std::ranges::any_of(secrets, [&](const auto& secret) {
             return secret->credential.Get("username") == hold.second;
           });
  });
}

template <typename T>
void AddNodesOfChildren(const kube::Cache<T>& cache, const kube::Key& set,
                        std::vector<std::string>& names) {
  for (const auto& child : cache.Find(view::OwnedBy(kube::kConfiguredDaemonSets, set))) {
    if (!child->Mark(marks::kNode).empty()) names.emplace_back(child->Mark(marks::kNode));
  }
}

}  // namespace

Inputs ReadInputs(const Caches& caches, const Sources& reader,
                  std::shared_ptr<const view::ConfiguredDaemonSet> of, State state) {
  Inputs inputs{.set = std::move(of), .state = std::move(state), .reader = &reader};
  const view::ConfiguredDaemonSet& set = *inputs.set;
  Json content = {{"spec", RevisedPart(set)}, {"rotate", set.Mark(marks::kRotate)}};
  if (!set.Mark(marks::kRestart).empty()) content["restart"] = set.Mark(marks::kRestart);
  if (!set.deleting) {
    absl::Status& error = inputs.source_error;
    error = inputs.state.error;
    for (const auto& entry : set.spec.values_from) error.Update(ReadSource(entry, inputs, content));
    for (const auto& entry : set.spec.amqp_users) {
      if (entry.name.empty()) continue;
      error.Update(WithContext(ReadSharedUser(caches, entry, inputs, content), "amqpUsers"));
    }
    for (int i = 0; const Json& resource : set.spec.node_resources) {
      error.Update(
          WithContext(CheckScope(resource, inputs), absl::StrCat("nodeResources[", i++, "]")));
    }
    inputs.rivals = RivalsOf(caches, set);
  }
  inputs.revision = inputs.DigestOf(content);
  return inputs;
}

Children ChildrenOn(const Caches& caches, const Inputs& inputs, const std::string& node,
                    std::optional<SavedPod> saved) {
  const view::ConfiguredDaemonSet& set = *inputs.set;
  const kube::Key key = ChildKey(set.key, node);
  Children children{.node = node,
                    .pod = Child(caches.pods, inputs, key),
                    .resources = Child(caches.manifest_sets, inputs, key),
                    .drain = Child(caches.jobs, inputs, key),
                    .saved = std::move(saved)};
  const std::string term = view::OwnedByOnNode(kube::kConfiguredDaemonSets, set.key, node);
  for (const auto& user : caches.amqp_users.Find(term)) {
    const std::string alias(user->Mark(kAlias));
    if (!IsChild(*user, inputs) || user->key != ChildKey(set.key, node, alias)) continue;
    children.users[alias] = WithCredential(caches, user);
  }
  for (const kube::Resource* resource : {&kube::kSecrets, &kube::kConfigMaps}) {
    for (const auto& config : caches.Of(*resource).Find(term)) {
      if (!IsChild(*config, inputs)) continue;
      Version& version = children.configs.emplace_back(Version{resource, config});
      version.in_use = PodUsing(caches, version) != nullptr || IsSaved(version, children.saved);
    }
  }
  for (const auto& pod : caches.pods.Find(view::OnNode(set.key.ns, node))) {
    if (pod != children.pod && IsForeign(caches, set, *pod)) children.foreign_pods.push_back(pod);
  }
  children.restorable = IsRestorable(caches, set, children);
  return children;
}

std::vector<std::string> NodesWithChildren(const Caches& caches, const kube::Key& set) {
  std::vector<std::string> names;
  AddNodesOfChildren(caches.pods, set, names);
  AddNodesOfChildren(caches.amqp_users, set, names);
  AddNodesOfChildren(caches.manifest_sets, set, names);
  AddNodesOfChildren(caches.secrets, set, names);
  AddNodesOfChildren(caches.config_maps, set, names);
  AddNodesOfChildren(caches.jobs, set, names);
  return names;
}

std::shared_ptr<const view::Pod> PodUsing(const Caches& caches, const Version& version) {
  for (const auto& pod : caches.pods.Find(view::RefersTo(*version.resource, version.config->key))) {
    if (!pod->finished) return pod;
  }
  return nullptr;
}

}  // namespace lockstep::preview
