#include "cli/plan/overlay.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/synchronization/mutex.h"
#include "cli/embedded_naming.h"
#include "lib/api/types.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/kube/error.h"
#include "lib/rpc/convert.h"
#include "services/naming/difference.h"

namespace lockstep::cli {
namespace {

using apply::Outcome;
using naming::v1::DecideRequest;
using Decision = naming::v1::DecideResponse;

// The labels and annotations that tools add to whatever they apply begin with these.
constexpr auto kToolMarks = std::to_array<std::string_view>(
    {"app.kubernetes.io/instance", "app.kubernetes.io/managed-by", "argocd.argoproj.io/",
     "helm.toolkit.fluxcd.io/", "kustomize.toolkit.fluxcd.io/", "meta.helm.sh/"});

constexpr auto kAppliers =
    std::to_array<std::string_view>({"argocd-controller", "helm", "helm-controller", "kubectl",
                                     "kubectl-client-side-apply", "kustomize-controller"});

void AddStrings(const Json& value, const std::string& ns, std::set<kube::Key>& keys) {
  if (value.is_string()) keys.insert({ns, AsString(value)});
  if (!value.is_structured()) return;
  for (const Json& member : value) AddStrings(member, ns, keys);
}

// How many of the members of `wanted`, at any depth, are in the field set.
size_t Overlap(const Json& wanted, const Json& fields) {
  size_t count = 0;
  if (!wanted.is_object()) return count;
  for (const auto& [key, member] : wanted.items()) {
    const Json& owned = At(fields, "f:" + key);
    if (!owned.is_null()) count += member.is_object() ? Overlap(member, owned) : 1;
  }
  return count;
}

bool MayBeApplier(const Json& entry, const Json& wanted) {
  if (entry.contains("subresource")) return false;
  const std::string& manager = StringAt(entry, "manager");
  const bool applies = StringAt(entry, "operation") == "Apply";
  // Its other writes are the gateway's finalizer, and those of verbs such as `hold`.
  if (manager == "lockstep") return applies;
  if (std::ranges::count(kAppliers, manager) > 0) return true;
  // Many controllers label Nodes, and none of them will drop its labels for this input.
  if (StringAt(wanted, "kind") == kube::kNodes.kind) return false;
  return applies || StringAt(wanted, "apiVersion") == marks::kApiVersion;
}

// Removes what is in the field set and not in `wanted`.
void DropUnwanted(const Json& fields, const Json& wanted, Json& object) {
  if (!object.is_object()) return;
  for (const auto& [field, inner] : fields.items()) {
    if (!field.starts_with("f:") || !object.contains(field.substr(2))) continue;
    const std::string key = field.substr(2);
    Json& member = object[key];
    const bool has_parts = member.is_object() && !inner.empty();
    if (has_parts) DropUnwanted(inner, At(wanted, key), member);
    if (At(wanted, key).is_null() && (!has_parts || member.empty())) object.erase(key);
  }
}

// Whether a plan reads objects of this kind: Lockstep's own, Secrets, ConfigMaps and Nodes.
bool ShapesTheFleet(const Json& object) {
  const std::string& kind = StringAt(object, "kind");
  if (StringAt(object, "apiVersion") != "v1") {
    return StringAt(object, "apiVersion") == marks::kApiVersion;
  }
  return kind == kube::kSecrets.kind || kind == kube::kConfigMaps.kind || kind == kube::kNodes.kind;
}

// The entry of `live`'s managedFields that is for whoever applies `wanted`: Lockstep, kubectl,
// Helm, Flux or the like. Null if nobody has applied it yet.
const Json& ApplierOf(const Json& wanted, const Json& live) {
  static const Json nobody;
  const Json* applier = &nobody;
  size_t most = 0;
  for (const Json& entry : At(live, "metadata", "managedFields")) {
    const size_t overlap = Overlap(wanted, At(entry, "fieldsV1"));
    if (overlap <= most || !MayBeApplier(entry, wanted)) continue;
    applier = &entry;
    most = overlap;
  }
  return *applier;
}

// What that applier would make of `live`, worked out without the API server. It replaces lists as a
// whole, which is right for the kinds that shape the fleet.
Json LaidOver(const Json& wanted, const Json& live) {
  if (live.is_null()) return wanted;
  Json object = live;
  DropUnwanted(At(ApplierOf(wanted, live), "fieldsV1"), wanted, object);
  // The server puts back the default.
  if (live.contains("type")) object["type"] = live["type"];
  object.merge_patch(wanted);
  return object;
}

// Adds the path of each value of `written` that `read` lacks.
void FindDropped(const Json& written, const Json& read, const std::string& path,
                 std::vector<std::string>& dropped) {
  if (IsBlank(written) || written == read) return;
  if (written.is_object() && read.is_object()) {
    for (const auto& [key, member] : written.items()) {
      FindDropped(member, At(read, key), absl::StrCat(path, ".", key), dropped);
    }
  } else if (written.is_array() && read.is_array() && written.size() == read.size()) {
    for (size_t i = 0; i < written.size(); ++i) {
      FindDropped(written[i], read[i], absl::StrCat(path, "[", i, "]"), dropped);
    }
  } else {
    dropped.push_back(path);
  }
}

// Finds misspelt fields in Lockstep's own kinds, where the API server cannot be asked.
absl::Status CheckFields(const Json& object) {
  if (StringAt(object, "apiVersion") != marks::kApiVersion) return absl::OkStatus();
  const std::string& kind = StringAt(object, "kind");
  const Json& spec = At(object, "spec");
  Json read = spec;
  if (kind == kube::kConfiguredDaemonSets.kind) {
    read = ToJson(api::Parse<api::configured_daemon_set::Spec>(spec));
  } else if (kind == kube::kAmqpUsers.kind) {
    read = ToJson(api::Parse<api::amqp_user::Spec>(spec));
  } else if (kind == kube::kAmqpServers.kind) {
    read = ToJson(api::Parse<api::amqp_server::Spec>(spec));
  }
  std::vector<std::string> dropped;
  FindDropped(spec, read, "spec", dropped);
  if (dropped.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError("unknown field, or wrong type: " + ListSome(dropped, 10));
}

bool DropsToolMark(const naming::v1::Difference& difference) {
  std::string_view key = difference.path();
  const bool is_mark = absl::ConsumePrefix(&key, "metadata.labels.") ||
                       absl::ConsumePrefix(&key, "metadata.annotations.");
  return is_mark && difference.wanted().empty() &&
         std::ranges::any_of(kToolMarks, [&](auto prefix) { return key.starts_with(prefix); });
}

// The API server's answer to the last dry run of an update. Null if there is none.
Json ServersOutcome(const DecideRequest& request) {
  const auto& trial = request.patches().empty() ? request.update() : *request.patches().rbegin();
  return ParseJson(trial.object()).value_or(Json());
}

// Passes each decision on, as DryRunApply() describes, and notes the object that it leads to.
class DryRunNaming final : public EmbeddedNaming {
 public:
  using EmbeddedNaming::Call;

  absl::StatusOr<Decision> Call(const DecideRequest& asked) const override {
    if (asked.wanted().empty()) return naming::Decide(asked);
    const Json wanted = ParseJson(asked.wanted()).value_or(Json());
    const Json live = ParseJson(asked.live()).value_or(Json());
    const bool matters = ShapesTheFleet(wanted);
    const std::string& applier = StringAt(ApplierOf(wanted, live), "manager");
    DecideRequest request = asked;
    request.mutable_policy()->set_force_conflicts(true);
    if (matters && !applier.empty()) request.mutable_policy()->add_take_over_from(applier);
    ASSIGN_OR_RETURN(Decision decision, naming::Decide(request));

    Json outcome = ServersOutcome(request);
    if (outcome.is_null()) outcome = matters ? LaidOver(wanted, live) : wanted;
    const std::string missing = kube::MissingRight(rpc::FromProto(decision.error()));
    if (!missing.empty()) {
      const std::string& manager = request.policy().field_manager();
      const naming::Differences differences = matters
                                                  ? naming::CompareOutcome(outcome, live, manager)
                                                  : naming::CompareManifest(wanted, live, manager);
      decision.Clear();
      decision.set_action(Decision::ACTION_UPDATE);
      decision.mutable_differences()->Assign(differences.begin(), differences.end());
    }
    if (decision.action() == Decision::ACTION_UPDATE ||
        decision.action() == Decision::ACTION_TAKE_OVER) {
      google::protobuf::erase_if(*decision.mutable_differences(), DropsToolMark);
      if (decision.differences().empty()) decision.set_action(Decision::ACTION_KEEP);
      decision.clear_note();
    }
    if (decision.action() == Decision::ACTION_KEEP) outcome = live;

    const absl::MutexLock lock(mu_);
    if (!missing.empty()) missing_rights_.insert(missing);
    outcomes_[{StringAt(wanted, "kind"), kube::Key::Of(wanted)}] = std::move(outcome);
    return decision;
  }

  // Null if it never came to a decision.
  Json TakeOutcome(const apply::Result& object) {
    const absl::MutexLock lock(mu_);
    return std::move(outcomes_[{object.resource.kind, object.key}]);
  }

  std::set<std::string> missing_rights() const {
    const absl::MutexLock lock(mu_);
    return missing_rights_;
  }

 private:
  mutable absl::Mutex mu_;
  mutable std::map<std::pair<std::string, kube::Key>, Json> outcomes_ ABSL_GUARDED_BY(mu_);
  mutable std::set<std::string> missing_rights_ ABSL_GUARDED_BY(mu_);
};

// A creation or deletion needs no comparing, so only its dry run is lost with the right.
void ExcuseMissingRight(apply::Result& object, std::set<std::string>& missing_rights) {
  const Decision::Action action = object.decision.action();
  const std::string missing = kube::MissingRight(object.error);
  if (missing.empty() || (action != Decision::ACTION_CREATE && action != Decision::ACTION_DELETE)) {
    return;
  }
  missing_rights.insert(missing);
  object.Succeed(action == Decision::ACTION_CREATE ? Outcome::kCreated : Outcome::kPruned);
}

}  // namespace

void Overlay::Add(const kube::Resource& resource, const kube::Key& key, Entry entry) {
  const std::string_view group =
      std::string_view(resource.api_version).substr(0, resource.api_version.find('/'));
  if (absl::StrContains(group, '.') && !group.ends_with(".k8s.io") &&
      (resource.api_version != marks::kApiVersion || resource.kind == kube::kManifestSets.kind)) {
    AddStrings(entry.object, key.ns, named_);
  }
  entries_[{resource.api_version, resource.kind}].emplace(key, std::move(entry));
}

const std::map<kube::Key, Overlay::Entry>& Overlay::Of(const kube::Resource& resource) const {
  static const std::map<kube::Key, Entry> none;
  const auto found = entries_.find({resource.api_version, resource.kind});
  return found == entries_.end() ? none : found->second;
}

const Overlay::Entry* Overlay::Find(const kube::Resource& resource, const kube::Key& key) const {
  const auto& entries = Of(resource);
  const auto found = entries.find(key);
  return found == entries.end() ? nullptr : &found->second;
}

bool Overlay::Changes(const kube::Resource& resource, const kube::Key& key) const {
  const Entry* entry = Find(resource, key);
  return entry != nullptr && entry->changed;
}

bool Overlay::ChangesAny(const kube::Resource& resource) const {
  return std::ranges::any_of(Of(resource), [](const auto& each) { return each.second.changed; });
}

absl::StatusOr<DryRun> DryRunApply(const apply::Context& context,
                                   std::vector<manifest::Document> manifests,
                                   apply::Record* record) {
  DryRunNaming naming;
  DryRun run;
  ASSIGN_OR_RETURN(run.report, apply::Apply({naming, context.client, context.observer,
                                             context.discovery, context.options},
                                            std::move(manifests), record));
  run.missing_rights = naming.missing_rights();
  for (apply::Result& object : run.report.objects) {
    ExcuseMissingRight(object, run.missing_rights);
    Json outcome = naming.TakeOutcome(object);
    if (outcome.is_null() && object.outcome != Outcome::kPruned) continue;
    if (object.ok() && !run.missing_rights.empty()) {
      if (absl::Status known = CheckFields(outcome); !known.ok()) object.Fail(std::move(known));
    }
    run.overlay.Add(object.resource, object.key,
                    {.object = std::move(outcome),
                     .origin = object.origin,
                     .changed = object.outcome != Outcome::kUnchanged});
  }
  return run;
}

absl::StatusOr<Overlay> OverlayOf(std::vector<manifest::Document> manifests,
                                  const std::string& ns) {
  Overlay overlay;
  for (auto& [object, origin] : manifests) {
    RETURN_IF_ERROR(WithContext(CheckFields(object), origin));
    const kube::Resource resource{StringAt(object, "apiVersion"), StringAt(object, "kind"), ""};
    kube::Key key = kube::Key::Of(object);
    if (key.ns.empty()) key.ns = ns;
    if (resource.kind == kube::kNodes.kind) key.ns.clear();
    object["metadata"]["namespace"] = key.ns;
    overlay.Add(resource, key, {.object = std::move(object), .origin = std::move(origin)});
  }
  return overlay;
}

}  // namespace lockstep::cli
