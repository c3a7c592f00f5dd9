#include "lib/apply/prune.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "lib/apply/replace.h"
#include "lib/apply/usage.h"
#include "lib/base/parallel.h"
#include "lib/base/status.h"
#include "lib/base/time.h"
#include "lib/kube/error.h"
#include "lib/manifest/state.h"
#include "lib/rpc/batch.h"
#include "lib/rpc/convert.h"

namespace lockstep::apply {
namespace {

constexpr std::string_view kAdmissionGroup = "admissionregistration.k8s.io/";
// How long the API server may go on enforcing a policy or webhook that has been deleted.
constexpr absl::Duration kAdmissionLag = absl::Seconds(10);

class Pruner {
 public:
  Pruner(const Context& context, const DeletionContext& deletion, LiveVersions& live_versions,
         bool has_input, Report& report)
      : context_(context),
        deletion_(deletion),
        live_versions_(live_versions),
        has_input_(has_input),
        report_(report) {
    *request_.mutable_policy() = context.options.policy;
  }

  // Returns whether the member can be forgotten.
  bool Prune(const Record::Id& id, const Record::Member& member) {
    Result object{.resource = {member.api_version, id.kind, ""}, .key = id.key};
    const auto resource = context_.discovery.FindInAnyVersion(member.api_version, id.kind);
    // Objects outlast a time in which their kind is not served, so this one is remembered.
    if (ReasonOf(resource.status()) == kube::kUnknownResource) return false;
    if (!resource.ok()) return Fail(std::move(object), resource.status());
    object.resource = *resource;
    if (!id.family) return PruneObject(object);

    const auto versions = live_versions_.VersionsOf(*resource, id.key);
    if (!versions.ok()) return Fail(std::move(object), versions.status());
    object.version_of = id.key.name;
    bool done = true;
    for (const Json* version : *versions) {
      object.key = kube::Key::Of(*version);
      done = PruneObject(object) && done;
    }
    return done;
  }

  // Waits for the objects that have been deleted so far.
  void AwaitDeletions() {
    ParallelFor(going_.size(), kWidth, [&](size_t i) {
      going_[i].error = AwaitDeletion(context_, going_[i], context_.options.timeout);
    });
    std::ranges::remove_copy_if(going_, std::back_inserter(lingering_), &Result::ok);
    going_.clear();
  }

  // Reports as failed each object that was waited for in vain, and returns whether there was none.
  bool AllHaveGone() {
    AwaitDeletions();
    for (const Result& object : lingering_) Fail(object, object.error);
    return std::exchange(lingering_, {}).empty();
  }

 private:
  bool Fail(Result object, const absl::Status& why) {
    object.Fail(WithContext(why, "pruning"));
    report_.objects.push_back(std::move(object));
    return false;
  }

  bool PruneObject(const Result& object) {
    const size_t released = report_.released.size();
    const bool done = TryToPrune(object);
    // Whether a claim may go with its owner or its namespace is decided for that object.
    const bool is_spared =
        report_.released.size() > released && object.resource.kind != "PersistentVolumeClaim";
    if (!done || is_spared) deletion_.surroundings.NoteKept(object);
    return done;
  }

  bool TryToPrune(Result object) {
    absl::StatusOr<std::string> user = "";
    DeletionContext deletion = deletion_;
    deletion.may_prune = [&](const Json& live) {
      if (IsConfig(object.resource)) user = UserOf(object, live);
      return user.ok() && user->empty();
    };
    ApplyObject(context_, deletion, request_, object);
    while (object.outcome == Outcome::kFailed && MonotonicClock().TimeNow() < admission_settles_ &&
           SleepFor(absl::Milliseconds(100), context_.options.stop)) {
      object.Succeed(Outcome::kUnchanged);
      ApplyObject(context_, deletion, request_, object);
    }
    if (object.outcome == Outcome::kBlocked) {
      object.error = WithContext(object.error, "it is not pruned");
      report_.objects.push_back(std::move(object));
      return false;
    }
    if (!object.ok()) return Fail(object, object.error);
    if (!user.ok()) return Fail(std::move(object), user.status());
    if (!user->empty()) {
      report_.held.push_back(absl::StrCat(object.Label(), ", used by ", *user));
      return false;
    }
    // It may have left the set in the middle of a replacement.
    deletion.backups.Load({&object});
    ConcludeReplacement(context_, deletion.backups, object);
    if (!object.ok()) return Fail(object, object.error);
    const bool pruned = object.outcome == Outcome::kPruned;
    const bool resumed = object.decision.action() == v1::DecideResponse::ACTION_WAIT &&
                         context_.options.resume_waiting;
    const bool may_linger = !IsConfig(object.resource) || context_.options.wait;
    if (may_linger && (pruned || resumed) && !context_.options.dry_run) going_.push_back(object);
    if (pruned && object.resource.api_version.starts_with(kAdmissionGroup) &&
        !context_.options.dry_run) {
      admission_settles_ = MonotonicClock().TimeNow() + kAdmissionLag;
    }
    if (pruned) report_.objects.push_back(object);
    if (object.outcome == Outcome::kReleased) report_.released.push_back(std::move(object));
    return true;
  }

  absl::StatusOr<std::string> UserOf(const Result& config, const Json& live) {
    // A dry run has not moved the workloads of its input off it.
    if (context_.options.dry_run && has_input_) return "";
    // The workloads that were just pruned are its likeliest users. One that lingers is found below.
    AwaitDeletions();
    // Another run may have taken it up since its users were read.
    if (!At(live, "metadata", "annotations", kReused).is_null()) usages_.erase(config.key.ns);
    Usage& usage = usages_.try_emplace(config.key.ns, context_, config.key.ns).first->second;
    const auto user = [&] {
      const manifest::Reference reference{config.resource.kind, config.key.name};
      return context_.options.dry_run
                 ? UserThatWouldStay(usage.ConsumersOf(reference), config.key.ns)
                 : usage.UserOf(reference);
    };
    RETURN_IF_ERROR(usage.ReadWorkloads());
    if (user().empty()) RETURN_IF_ERROR(usage.ReadPods());
    return user();
  }

  // A consumer that has a controller is left out, since it may go with something that is pruned.
  std::string UserThatWouldStay(std::span<const kube::Consumer* const> consumers,
                                const std::string& ns) const {
    for (const kube::Consumer* consumer : consumers) {
      if (consumer->role == kube::Consumer::Role::kHistory || !consumer->controller.empty())
        continue;
      const auto is_pruned = [&](const Result& object) {
        return object.outcome == Outcome::kPruned && object.key.ns == ns &&
               object.Label() == consumer->Label();
      };
      if (std::ranges::none_of(report_.objects, is_pruned)) return consumer->Label();
    }
    return "";
  }

  const Context& context_;
  const DeletionContext& deletion_;
  LiveVersions& live_versions_;
  // The run applies objects too, and does not only delete.
  const bool has_input_;
  Report& report_;
  v1::DecideRequest request_;
  std::vector<Result> going_;
  std::vector<Result> lingering_;
  // Until then, a refusal may come from a policy or webhook that this run has deleted.
  absl::Time admission_settles_ = absl::InfinitePast();
  std::map<std::string, Usage> usages_;
};

// The versions of one namespace.
class Collector {
 public:
  Collector(const Context& context, const std::string& ns)
      : context_(context), ns_(ns), usage_(context, ns) {
    group_.set_keep(context.options.keep_versions);
    *group_.mutable_grace() = rpc::ToProto(context.options.version_grace);
  }

  void AddFamily(const Result& current, const std::vector<const Json*>& versions) {
    bool listed = false;
    for (const Json* version : versions) {
      if (!OwnerOf(*version).empty() && OwnerOf(*version) != context_.options.policy.owner()) {
        continue;
      }
      const std::string& name = StringAt(*version, "metadata", "name");
      const auto created = ParseTimestamp(StringAt(*version, "metadata", "creationTimestamp"));
      Add(current, name, created.value_or(now_))
          .set_in_use(!IsConfig(current.resource) && !manifest::HasEnded(*version));
      objects_[{current.resource.kind, name}] = {current.resource, version};
      listed = listed || name == current.key.name;
    }
    if (listed) return;
    // It is newer than the list of versions, or is not in it: it has the plain name, or its TTL
    // removed it.
    const bool fresh = current.outcome == Outcome::kCreated;
    Add(current, current.key.name, fresh ? now_ : absl::UnixEpoch());
  }

  absl::Status Collect(Report& report) {
    // Learning of users only ever shortens the list, so stop reading once it is empty.
    ASSIGN_OR_RETURN(v1::Collection collection, Ask());
    for (const auto read : {&Usage::ReadWorkloads, &Usage::ReadPods}) {
      if (collection.removable().empty()) break;
      RETURN_IF_ERROR((usage_.*read)());
      ASSIGN_OR_RETURN(collection, Ask());
    }
    if (collection.has_recheck_time()) {
      report.recheck = std::min(report.recheck, rpc::FromProto(collection.recheck_time()));
    }
    for (const v1::StoredVersion& version : collection.removable()) {
      const auto& [resource, live] = objects_.at({version.kind(), version.name()});
      const kube::Key key{ns_, version.name()};
      // It was read before its users were. A run that has taken it up since then has changed it.
      const kube::DeleteOptions if_unchanged{
          .uid = StringAt(*live, "metadata", "uid"),
          .resource_version = StringAt(*live, "metadata", "resourceVersion")};
      const absl::Status deleted = context_.client.Delete(resource, key, if_unchanged).status();
      if (absl::IsAborted(deleted)) continue;
      RETURN_IF_ERROR(deleted);
      report.objects.push_back({.resource = resource,
                                .key = key,
                                .version_of = version.version_of(),
                                .outcome = Outcome::kPruned});
    }
    return absl::OkStatus();
  }

 private:
  v1::StoredVersion& Add(const Result& current, const std::string& name, absl::Time created) {
    v1::StoredVersion& version = *group_.add_versions();
    version.set_kind(current.resource.kind);
    version.set_name(name);
    version.set_version_of(current.version_of);
    *version.mutable_create_time() = rpc::ToProto(created);
    version.set_current(name == current.key.name);
    return version;
  }

  absl::StatusOr<v1::Collection> Ask() {
    for (v1::StoredVersion& version : *group_.mutable_versions()) {
      if (usage_.IsReferenced({version.kind(), version.name()})) version.set_in_use(true);
    }
    v1::CollectVersionsRequest request;
    *request.add_groups() = group_;
    *request.mutable_now() = rpc::ToProto(now_);
    ASSIGN_OR_RETURN(const v1::CollectVersionsResponse response, context_.naming.Call(request));
    RETURN_IF_ERROR(rpc::CheckAnswers(response.collections_size(), 1));
    RETURN_IF_ERROR(rpc::FromProto(response.collections(0).error()));
    return response.collections(0);
  }

  const Context& context_;
  const std::string ns_;
  const absl::Time now_ = absl::Now();
  Usage usage_;
  v1::VersionGroup group_;
  std::map<manifest::Reference, std::pair<kube::Resource, const Json*>> objects_;
};

// As in Record::Id. A definition is always called PLURAL.GROUP.
std::set<std::string> GroupsDefinedBy(const Record::Members& members) {
  std::set<std::string> groups;
  for (const auto& [id, member] : members) {
    if (id.kind != "CustomResourceDefinition") continue;
    groups.insert(id.key.name.substr(id.key.name.find('.') + 1) + "/");
  }
  return groups;
}

}  // namespace

void PruneDeparted(const Context& context, const DeletionContext& deletion,
                   const std::set<Record::Id>& wanted, LiveVersions& live_versions,
                   Record::Members& members, Report& report) {
  std::vector<Record::Id> departed;
  for (const auto& [id, member] : members) {
    if (!wanted.contains(id)) departed.push_back(id);
  }
  std::ranges::stable_sort(departed, std::greater(),
                           [&](const Record::Id& id) { return members.at(id).stage; });
  // A set that defines a kind usually has its controller too, and that must outlive the resources
  // whose finalizers it serves. Before those go the policies that might refuse their deletion.
  std::set<std::string> first_groups = GroupsDefinedBy(members);
  first_groups.emplace(kAdmissionGroup);
  const auto others = std::ranges::stable_partition(
      departed, [&](const Record::Id& id) { return first_groups.contains(id.group); });

  Pruner pruner(context, deletion, live_versions, !wanted.empty(), report);
  // A member that was waited for in vain is remembered, so that the next run waits again.
  const auto prune = [&](std::span<const Record::Id> ids, bool wait) {
    std::vector<Record::Id> done;
    for (const Record::Id& id : ids) {
      if (pruner.Prune(id, members.at(id))) done.push_back(id);
    }
    if (wait && !pruner.AllHaveGone()) return false;
    for (const Record::Id& id : done) members.erase(id);
    return true;
  };
  if (prune({departed.begin(), others.begin()}, !others.empty() || context.options.wait) &&
      report.ok()) {
    prune(others, context.options.wait);
  }
}

absl::Status CollectOldVersions(const Context& context, const std::vector<Step>& steps,
                                LiveVersions& live_versions, Report& report) {
  std::map<std::string, Collector> collectors;
  for (const Step& step : steps) {
    const Result& current = step.result;
    if (!current.ok() || current.version_of.empty()) continue;
    ASSIGN_OR_RETURN(const auto versions,
                     live_versions.VersionsOf(current.resource, step.Id().key));
    collectors.try_emplace(current.key.ns, context, current.key.ns)
        .first->second.AddFamily(current, versions);
  }
  absl::Status status;
  for (auto& [ns, collector] : collectors) status.Update(collector.Collect(report));
  return status;
}

}  // namespace lockstep::apply
