#include "gateway/daemonset/observe.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "gateway/core/config_data.h"
#include "gateway/core/report.h"
#include "lib/base/crypto.h"
#include "lib/base/marks.h"

namespace lockstep::gateway::daemonset {
namespace {

bool IsChild(const view::Marked& object, const view::ConfiguredDaemonSet& set) {
  // `kubectl delete --cascade=orphan` takes away the owner reference, and asks us to let go.
  return object.Owner(kube::kConfiguredDaemonSets) == set.key &&
         (!set.deleting || object.controller_uid == set.uid);
}

template <typename T>
std::shared_ptr<const T> Child(const kube::Cache<T>& cache, const view::ConfiguredDaemonSet& set,
                               const kube::Key& key) {
  std::shared_ptr<const T> object = cache.Get(key);
  return object != nullptr && IsChild(*object, set) ? object : nullptr;
}

// An AMQPUser's credential or copy holds the user that it names. Any other source says so itself.
StringMap HoldsOfSource(const view::Config& source, const StringMap& data) {
  StringMap holds = source.Held();
  const std::optional<kube::Key> amqp_user = source.Owner(kube::kAmqpUsers);
  if (const auto username = data.find("username"); amqp_user && username != data.end()) {
    holds[amqp_user->name] = username->second;
  }
  return holds;
}

bool IsSaved(const preview::Version& version, const std::optional<preview::SavedPod>& saved) {
  if (!saved) return false;
  const auto found = saved->versions.find(version.PlainReference());
  return found != saved->versions.end() && found->second == version.config->key.name;
}

template <typename T>
void AddNodesOfChildren(const kube::Cache<T>& cache, const view::ConfiguredDaemonSet& set,
                        std::vector<std::string>& names) {
  for (const auto& child : cache.Find(view::OwnedBy(kube::kConfiguredDaemonSets, set.key))) {
    if (!child->Mark(marks::kNode).empty()) names.emplace_back(child->Mark(marks::kNode));
  }
}

}  // namespace

absl::Status NameTaken(const kube::Resource& resource, const kube::Key& key) {
  return WithReason(absl::FailedPreconditionError(absl::StrCat(
                        resource.kind, " ", key.name, " exists and is not this set's; remove it")),
                    "Conflict");
}

Json OwnSecret(const view::ConfiguredDaemonSet& set, const kube::Key& key, Json data) {
  return {{"apiVersion", kube::kSecrets.api_version},
          {"kind", kube::kSecrets.kind},
          {"metadata",
           {{"namespace", key.ns},
            {"name", key.name},
            {"annotations",
             {{marks::kOwner, view::OwnerMark(kube::kConfiguredDaemonSets, set.key.name)}}},
            {"ownerReferences", Json::array({view::ControllerReference(set)})}}},
          {"data", std::move(data)}};
}

preview::Children Observer::ChildrenOn(const view::ConfiguredDaemonSet& set,
                                       const std::string& node,
                                       std::optional<preview::SavedPod> saved) const {
  const kube::Key key = preview::ChildKey(set.key, node);
  preview::Children children{.node = node,
                             .pod = Child(runtime.pods(), set, key),
                             .user = Child(runtime.amqp_users(), set, key),
                             .drain = Child(jobs, set, key),
                             .saved = std::move(saved)};
  const std::string term = view::OwnedByOnNode(kube::kConfiguredDaemonSets, set.key, node);
  for (const kube::Resource* resource : {&kube::kSecrets, &kube::kConfigMaps}) {
    for (const auto& config : CacheOf(*resource).Find(term)) {
      if (!IsChild(*config, set)) continue;
      preview::Version& version = children.configs.emplace_back(preview::Version{resource, config});
      version.in_use = UserOf(version) != nullptr || IsSaved(version, children.saved);
    }
  }
  if (children.user != nullptr) {
    const auto secret = runtime.secrets().Get({key.ns, children.user->status.secret_name});
    if (secret != nullptr && secret->Owner(kube::kAmqpUsers) == key) {
      children.credential = secret->credential;
    }
  }
  children.restorable = IsRestorable(key, children);
  return children;
}

bool Observer::IsRestorable(const kube::Key& child, const preview::Children& children) const {
  const bool runs = children.pod != nullptr && !children.pod->deleting && !children.pod->finished;
  if (runs || !children.saved) return false;
  const auto is_kept = [&](const preview::Version& version) {
    return !version.config->deleting && IsSaved(version, children.saved);
  };
  if (std::ranges::count_if(children.configs, is_kept) < std::ssize(children.saved->versions)) {
    return false;
  }
  // A deadline or a revocation deletes a broker user whatever holds it, and its Secrets with it.
  return std::ranges::all_of(children.saved->holds, [&](const auto& hold) {
    const auto secrets =
        runtime.secrets().Find(view::OwnedBy(kube::kAmqpUsers, {child.ns, hold.first}));
    const bool is_unknown = secrets.empty() && hold.first != child.name;
    return is_unknown || std::ranges::any_of(secrets, [&](const auto& secret) {
             return secret->credential.Get("username") == hold.second;
           });
  });
}

std::vector<std::string> Observer::NodesOf(const view::ConfiguredDaemonSet& set) const {
  std::vector<std::string> names;
  for (const auto& node : nodes.All()) names.push_back(node->key.name);
  AddNodesOfChildren(runtime.pods(), set, names);
  AddNodesOfChildren(runtime.amqp_users(), set, names);
  AddNodesOfChildren(runtime.secrets(), set, names);
  AddNodesOfChildren(runtime.config_maps(), set, names);
  AddNodesOfChildren(jobs, set, names);
  return names;
}

std::shared_ptr<const view::Pod> Observer::UserOf(const preview::Version& version) const {
  for (const auto& pod :
       runtime.pods().Find(view::RefersTo(*version.resource, version.config->key))) {
    if (!pod->finished) return pod;
  }
  return nullptr;
}

absl::StatusOr<preview::Inputs> Observer::ReadInputs(
    std::shared_ptr<const view::ConfiguredDaemonSet> set) const {
  ASSIGN_OR_RETURN(preview::State state, ReadState(*set));
  std::vector<preview::HeldSource> held_sources;
  const auto read = [&](const kube::Resource& resource,
                        const kube::Key& key) -> absl::StatusOr<std::shared_ptr<const StringMap>> {
    const auto cached = CacheOf(resource).Get(key);
    ASSIGN_OR_RETURN(std::shared_ptr<const StringMap> data, ReadData(runtime, resource, key));
    StringMap holds = cached == nullptr ? StringMap() : HoldsOfSource(*cached, *data);
    if (!holds.empty()) held_sources.push_back({std::move(holds), data});
    return data;
  };
  preview::Inputs inputs(std::move(set), std::move(state), read);
  inputs.held_sources = std::move(held_sources);
  if (inputs.set->deleting && inputs.set->spec.drain) {
    ASSIGN_OR_RETURN(inputs.namespace_terminating, runtime.IsTerminating(inputs.set->key.ns));
  }
  return inputs;
}

absl::StatusOr<preview::State> Observer::ReadState(const view::ConfiguredDaemonSet& set) const {
  const kube::Key key = preview::State::KeyFor(set.key);
  const auto secret = runtime.secrets().Get(key);
  if (secret == nullptr) {
    preview::State state{.naming_key = Secret(RandomBytes(32))};
    // A set that is being deleted names nothing, and its namespace may accept no new object.
    if (!set.deleting) RETURN_IF_ERROR(WriteState(set, state));
    return state;
  }
  if (secret->Owner(kube::kConfiguredDaemonSets) != set.key) return NameTaken(kube::kSecrets, key);
  ASSIGN_OR_RETURN(const auto data, ReadData(runtime, kube::kSecrets, key));
  ASSIGN_OR_RETURN(preview::State state, preview::State::FromData(*data), WithContext(_, key.name));
  if (secret->controller_uid != set.uid && !set.deleting) RETURN_IF_ERROR(WriteState(set, state));
  return state;
}

absl::Status Observer::WriteState(const view::ConfiguredDaemonSet& set,
                                  const preview::State& state) const {
  const kube::Key key = preview::State::KeyFor(set.key);
  Json secret = OwnSecret(set, key, state.ToData());
  const auto cached = runtime.secrets().Get(key);
  if (cached != nullptr) {
    secret["metadata"]["resourceVersion"] = cached->resource_version;
    // A Secret that the garbage collector has orphaned must not get its owner back.
    if (set.deleting) {
      secret["metadata"].erase("ownerReferences");
    } else if (cached->controller_uid != set.uid) {
      RETURN_IF_ERROR(ConfirmMayAdopt(sets, set));
    }
  }
  const auto written =
      cached == nullptr ? runtime.secrets().Create(secret) : runtime.secrets().Patch(key, secret);
  if (absl::IsAlreadyExists(written.status())) {
    return absl::AbortedError("the state Secret is not in the cache yet");
  }
  return WithContext(written.status(), "writing Secret " + key.name);
}

}  // namespace lockstep::gateway::daemonset
