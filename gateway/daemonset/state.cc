#include "gateway/daemonset/state.h"

#include "absl/strings/str_cat.h"
#include "gateway/core/config_data.h"
#include "gateway/core/report.h"
#include "lib/base/marks.h"
#include "lib/base/time.h"
#include "lib/preview/observe.h"

namespace lockstep::gateway::daemonset {
namespace {

// Label on a state Secret that has had a finalizer.
constexpr const char* kGuardsChildren = "lockstep.dev/guards-children";
// The API server reads every Secret to find that label, which must not slow the gateway's start.
constexpr absl::Duration kSearchDelay = absl::Seconds(5);

absl::Status SetFinalizer(const Observer& observer, const kube::Key& key, bool wanted) {
  ASSIGN_OR_RETURN(const Json live, observer.runtime.client().Find(kube::kSecrets, key));
  if (live.is_null()) return absl::OkStatus();
  const view::Custom secret(live);
  return wanted ? AddFinalizer(observer.caches.secrets, secret, {{kGuardsChildren, "true"}})
                : RemoveFinalizer(observer.caches.secrets, secret);
}

absl::StatusOr<preview::State> ReadState(const Observer& observer,
                                         const view::ConfiguredDaemonSet& set,
                                         const Secret& spare_key) {
  const kube::Key key = preview::State::KeyFor(set.key);
  const auto secret = observer.caches.secrets.Get(key);
  if (secret == nullptr) {
    preview::State state{.naming_key = spare_key};
    // A set that is being deleted names nothing, and its namespace may accept no new object.
    if (!set.deleting) RETURN_IF_ERROR(WriteState(observer, set, state));
    return state;
  }
  if (secret->Owner(kube::kConfiguredDaemonSets) != set.key) return NameTaken(kube::kSecrets, key);
  const bool wants_finalizer = set.spec.drain && !secret->deleting;
  if (!set.deleting && secret->has_finalizer != wants_finalizer) {
    RETURN_IF_ERROR(ConfirmMayAdopt(observer.sets, set));
    RETURN_IF_ERROR(SetFinalizer(observer, key, wants_finalizer));
    if (secret->deleting) return absl::AbortedError("the state Secret has been deleted");
  }
  ASSIGN_OR_RETURN(const auto data, ReadData(observer.runtime, kube::kSecrets, key));
  ASSIGN_OR_RETURN(preview::State state, preview::State::FromData(*data), WithContext(_, key.name));
  if (secret->controller_uid != set.uid && !set.deleting) {
    RETURN_IF_ERROR(WriteState(observer, set, state));
  }
  return state;
}

// The Secret is damaged or someone else's, or a quota or a policy refuses it. Trying again does not
// help until somebody acts.
bool NeedsMending(const absl::Status& error) {
  return absl::IsDataLoss(error) || absl::IsFailedPrecondition(error) ||
         absl::IsPermissionDenied(error) || absl::IsInvalidArgument(error);
}

// A live read of whether the Secret shows that the set's children were not orphaned.
absl::StatusOr<bool> KeepsChildren(const Observer& observer, const kube::Key& set) {
  const kube::Key key = preview::State::KeyFor(set);
  const auto cached = observer.caches.secrets.Get(key);
  if (cached == nullptr || !cached->has_finalizer) return false;
  ASSIGN_OR_RETURN(const auto live, observer.caches.secrets.Refresh(key));
  return live != nullptr && live->has_finalizer && !live->controller_uid.empty();
}

template <typename T>
absl::Status DeleteNodeOwned(kube::Cache<T>& cache, const kube::Key& set) {
  for (const auto& child : cache.Find(view::OwnedBy(kube::kConfiguredDaemonSets, set))) {
    if (child->owned_by_node && !child->deleting) RETURN_IF_ERROR(cache.Delete(*child));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<preview::Inputs> ReadInputs(
    const Observer& observer, const CachedSources& sources,
    const std::shared_ptr<const view::ConfiguredDaemonSet>& set, const Secret& spare_key) {
  absl::StatusOr<preview::State> state = ReadState(observer, *set, spare_key);
  if (NeedsMending(state.status())) {
    state = preview::State{.naming_key = spare_key, .error = state.status()};
  }
  RETURN_IF_ERROR(state.status());
  preview::Inputs inputs = preview::ReadInputs(observer.caches, sources, set, *std::move(state));
  if (set->deleting) {
    ASSIGN_OR_RETURN(inputs.keeps_children, KeepsChildren(observer, set->key));
  }
  if (set->deleting && (set->spec.drain || !set->spec.held_nodes.empty())) {
    ASSIGN_OR_RETURN(inputs.namespace_terminating, observer.runtime.IsTerminating(set->key.ns));
  }
  return inputs;
}

absl::Status WriteState(const Observer& observer, const view::ConfiguredDaemonSet& set,
                        const preview::State& state) {
  kube::Cache<view::Config>& secrets = observer.caches.secrets;
  const kube::Key key = preview::State::KeyFor(set.key);
  Json secret = OwnSecret(set, key, state.ToData());
  const auto cached = secrets.Get(key);
  if (cached != nullptr) {
    secret["metadata"]["resourceVersion"] = cached->resource_version;
    // A Secret that the garbage collector has orphaned must not get its owner back.
    if (set.deleting) {
      secret["metadata"].erase("ownerReferences");
    } else if (cached->controller_uid != set.uid) {
      RETURN_IF_ERROR(ConfirmMayAdopt(observer.sets, set));
    }
  } else if (set.spec.drain && !set.deleting) {
    secret["metadata"]["labels"][kGuardsChildren] = "true";
    secret["metadata"]["finalizers"] = Json::array({marks::kFinalizer});
  }
  const auto written = cached == nullptr ? secrets.Create(secret) : secrets.Patch(key, secret);
  if (absl::IsAlreadyExists(written.status())) {
    return absl::AbortedError("the state Secret is not in the cache yet");
  }
  return WithContext(written.status(), "writing Secret " + key.name);
}

absl::Status ReleaseState(const Observer& observer, const kube::Key& set, bool orphaning) {
  const preview::Caches& caches = observer.caches;
  const kube::Key key = preview::State::KeyFor(set);
  const auto cached = caches.secrets.Get(key);
  if (cached == nullptr || !cached->has_finalizer) return absl::OkStatus();
  ASSIGN_OR_RETURN(const bool keeps_children, KeepsChildren(observer, set));
  if (keeps_children && !orphaning) {
    RETURN_IF_ERROR(DeleteNodeOwned(caches.pods, set));
    RETURN_IF_ERROR(DeleteNodeOwned(caches.amqp_users, set));
    RETURN_IF_ERROR(DeleteNodeOwned(caches.manifest_sets, set));
    RETURN_IF_ERROR(DeleteNodeOwned(caches.secrets, set));
    RETURN_IF_ERROR(DeleteNodeOwned(caches.config_maps, set));
    RETURN_IF_ERROR(DeleteNodeOwned(caches.jobs, set));
  }
  return SetFinalizer(observer, key, /*wanted=*/false);
}

void WatchStateLeftBehind(Runtime& runtime, std::stop_token stop) {
  if (!runtime.namespaces().empty() || !SleepFor(kSearchDelay, stop)) return;
  const kube::ListOptions guarding{.label_selector = kGuardsChildren, .metadata_only = true};
  do {
    const auto secrets = runtime.client().List(kube::kSecrets, guarding);
    if (!secrets.ok()) continue;
    for (const Json& secret : *secrets) runtime.WatchNamespace(kube::Key::Of(secret).ns);
    return;
  } while (SleepFor(kRetries.longest_retry, stop));
}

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

}  // namespace lockstep::gateway::daemonset
