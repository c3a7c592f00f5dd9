#include "gateway/manifestset/controller.h"

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "gateway/core/report.h"
#include "gateway/manifestset/ask.h"
#include "gateway/manifestset/report.h"
#include "lib/base/marks.h"
#include "lib/base/text.h"
#include "lib/base/time.h"
#include "lib/rpc/convert.h"

namespace lockstep::gateway::manifestset {
namespace {

constexpr int kWorkers = 32;
constexpr int kWorkersForNodes = 16;
constexpr int kWorkersForRetries = 8;
static_assert(kWorkersForNodes > Executor::kMostWaiting);
constexpr absl::Duration kWhileItRuns = absl::Milliseconds(100);
// For an old object whose going no watch reports, and whose successor waits for that.
constexpr absl::Duration kDeletionPoll = absl::Seconds(1);
// For what no watch reports, such as a right that was granted or a kind that we may not watch.
constexpr absl::Duration kPoll = absl::Minutes(1);
constexpr absl::Duration kResync = absl::Minutes(10);
// There may be thousands of the sets that make one node's nodeResources.
constexpr absl::Duration kResyncForANode = absl::Hours(6);

}  // namespace

struct Controller::Attempt {
  apply::Report report;
  std::vector<std::string> contested;
};

absl::StatusOr<std::unique_ptr<Controller>> Controller::Make(Runtime& runtime,
                                                             const rpc::Target& naming) {
  ASSIGN_OR_RETURN(auto client, rpc::Client<v1::Naming>::Make(naming));
  return absl::WrapUnique(new Controller(runtime, RemoteNaming(std::move(client)), naming.stop));
}

Controller::Controller(Runtime& runtime, RemoteNaming naming, std::stop_token stop)
    : runtime_(runtime),
      naming_(std::move(naming)),
      stop_(std::move(stop)),
      sets_(runtime.manifest_sets()),
      queue_(runtime.Control("manifestset", kWorkers,
                             [this](const kube::Key& key) { return Dispatch(queue_, key); })),
      node_queue_(
          runtime.Control("noderesources", kWorkersForNodes,
                          [this](const kube::Key& key) { return Dispatch(node_queue_, key); })),
      retry_queue_(
          runtime.Control("manifestset_retry", kWorkersForRetries,
                          [this](const kube::Key& key) { return Dispatch(retry_queue_, key); })),
      watches_(runtime, [this](const view::Marked& object) { WakeOwner(object); }) {
  sets_.OnChange([this](const ManifestSet* before, const ManifestSet* after) {
    if (view::NeedsReconcile(before, after)) Wake(after != nullptr ? *after : *before);
  });
  runtime.amqp_users().OnTouch([this](const view::Custom& user) {
    for (const auto& set : sets_.Find(view::RefersTo(kube::kAmqpUsers, user.key))) Wake(*set);
  });
  runtime.pods().OnChange([this](const view::Pod* before, const view::Pod* after) {
    if (before != nullptr && !before->finished && (after == nullptr || after->finished)) {
      WakeOwnersOfConfig(*before);
    }
  });
}

kube::WorkQueue& Controller::QueueOf(const ManifestSet& set) {
  if (IsFailing(set)) return retry_queue_;
  return IsForANode(set) ? node_queue_ : queue_;
}

void Controller::WakeOwner(const view::Marked& object) {
  const std::optional<kube::Key> owner = object.Owner(kube::kManifestSets);
  if (const auto set = owner ? sets_.Get(*owner) : nullptr) Wake(*set);
}

void Controller::WakeOwnersOfConfig(const view::Pod& pod) {
  for (const manifest::Reference& reference : pod.references) {
    const auto& cache =
        reference.kind == kube::kSecrets.kind ? runtime_.secrets() : runtime_.config_maps();
    if (const auto config = cache.Get({pod.key.ns, reference.name})) WakeOwner(*config);
  }
}

// A set can change queues while it is in one, and must never have two runs at once.
absl::StatusOr<absl::Duration> Controller::Dispatch(const kube::WorkQueue& from,
                                                    const kube::Key& key) {
  if (const absl::MutexLock lock(mu_); !running_.insert(key).second) return kWhileItRuns;
  const absl::Cleanup end = [&] {
    const absl::MutexLock lock(mu_);
    running_.erase(key);
  };
  const auto set = sets_.Get(key);
  if (set == nullptr) {
    TakeUnreported(key);
    watches_.Follow(key, {}, "");
  } else if (&QueueOf(*set) != &from) {
    Wake(*set);
  } else {
    return Reconcile(*set);
  }
  return kUntilChanged;
}

absl::StatusOr<absl::Duration> Controller::Reconcile(const ManifestSet& set) {
  if (set.deleting) return Finalize(set);
  // The change brings the set back, with its new resource version.
  if (!set.HasFinalizer()) {
    RETURN_IF_ERROR(AddFinalizer(sets_, set));
    return kUntilChanged;
  }
  return Converge(set);
}

absl::StatusOr<absl::Duration> Controller::Converge(const ManifestSet& set) {
  const std::optional<Unreported> first = TakeUnreported(set.key);
  const bool is_second = first && first->uid == set.uid && first->generation == set.generation;
  const absl::StatusOr<Attempt> attempt = ApplyOnce(set, is_second);
  if (!attempt.ok()) return Fail(set, attempt.status());
  const StringMap notes = is_second ? first->notes : NotesOf(attempt->report, set.status);
  // Health is judged from what a pass reads, not from what it writes. The events of those writes
  // ask for another pass too, and in the queue the two become one.
  if (!is_second && attempt->report.changed()) {
    const absl::MutexLock lock(mu_);
    unreported_[set.key] = {set.uid, set.generation, notes};
    return absl::ZeroDuration();
  }
  // If the set is being deleted, the pass may be incomplete, and the deletion has queued it again.
  if (const auto latest = sets_.Get(set.key); latest == nullptr || latest->deleting) {
    return kUntilChanged;
  }

  const apply::Report& report = attempt->report;
  std::vector<kube::Resource> resources;
  for (const apply::Result& object : report.objects) {
    if (!object.resource.plural.empty() && object.key.ns == set.key.ns) {
      resources.push_back(object.resource);
    }
  }
  const Watches::Coverage coverage = watches_.Follow(set.key, resources, AccountOf(set));
  const view::Health health = HealthOf(report, attempt->contested);
  RETURN_IF_ERROR(WriteStatus(runtime_.client(), sets_, set, StatusOf(report, notes), health));
  if (health.state == view::Health::State::kRetrying) return absl::UnavailableError(health.message);
  RETURN_IF_ERROR(report.collection);

  if (coverage == Watches::Coverage::kNew || report.changed()) return absl::ZeroDuration();
  if (coverage == Watches::Coverage::kPartial && health.reason == apply::kStillDeleting) {
    return kDeletionPoll;
  }
  // An account may have the right to list a kind, and not to watch it.
  const bool is_at_rest = health.state == view::Health::State::kReady && report.held.empty();
  const bool watched = coverage == Watches::Coverage::kFull && report.ok() && is_at_rest;
  const absl::Duration resync = IsForANode(set) ? Jittered(kResyncForANode, 1) : kResync;
  return std::min(watched ? resync : kPoll, report.recheck - absl::Now());
}

std::optional<Controller::Unreported> Controller::TakeUnreported(const kube::Key& set) {
  const absl::MutexLock lock(mu_);
  auto entry = unreported_.extract(set);
  return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
}

absl::StatusOr<Controller::Attempt> Controller::ApplyOnce(const ManifestSet& set, bool second) {
  ASSIGN_OR_RETURN(apply::Record record, LoadRecord(set));
  v1::TallyContestsRequest tally = TallyOf(set, record, second);
  ASSIGN_OR_RETURN(const v1::TallyContestsResponse before, naming_.Call(tally));
  apply::Options options = OptionsOf(set, stop_);
  options.before_change = [&](const Json& live) {
    if (view::Marked(live).controller_uid == set.uid) return absl::OkStatus();
    const absl::Status status = ConfirmMayAdopt(sets_, set);
    // ABORTED would ask for another attempt.
    return absl::IsAborted(status) ? absl::CancelledError(status.message()) : status;
  };
  for (const auto& field : before.yielded()) {
    options.yielded[field.object()].push_back(field.pointer());
  }
  CredentialClaims::Claim claim(runtime_.credential_claims(), "ManifestSet/" + set.key.name);
  for (const api::manifest_set::AmqpUser& user : set.spec.amqp_users) {
    v1::Credential& credential = options.credentials[user.as];
    credential.set_amqp_user(user.name);
    if (const auto object = runtime_.amqp_users().Get({set.key.ns, user.name})) {
      for (const auto& vhost : object->spec.vhosts) credential.add_vhosts(vhost.name);
    }
    if (const absl::StatusOr<StringMap> data = ReadCredential(set, user.name, claim); data.ok()) {
      credential.mutable_data()->insert(data->begin(), data->end());
    } else {
      *credential.mutable_error() = rpc::ToProto(data.status());
    }
  }
  ASSIGN_OR_RETURN(apply::Report report, executor_.Run(set, options, ManifestsOf(set), record));
  EmitEvents(set, report);
  AddApplied(report, tally);
  ASSIGN_OR_RETURN(const v1::TallyContestsResponse after, naming_.Call(tally));
  record.notes = ParseJson(after.tally()).value_or(Json());
  RETURN_IF_ERROR(record.Save());
  return Attempt{std::move(report), {after.contested().begin(), after.contested().end()}};
}

absl::StatusOr<absl::Duration> Controller::Finalize(const ManifestSet& set) {
  if (!set.HasFinalizer()) return kUntilChanged;
  const absl::StatusOr<std::vector<std::string>> remaining = RemoveMembers(set);
  if (!remaining.ok() || !remaining->empty()) {
    const std::string why = remaining.ok() ? "waiting to delete " + ListSome(*remaining, 5)
                                           : std::string(remaining.status().message());
    if (!set.IsAbandoned()) {
      const view::Health health{
          .state =
              remaining.ok() ? view::Health::State::kProgressing : view::Health::State::kRetrying,
          .reason = remaining.ok() ? "InUse" : ReasonOf(remaining.status(), "Error"),
          .message =
              absl::StrCat(why, "; to give up, annotate it with ", marks::kAbandon, "=true")};
      RETURN_IF_ERROR(WriteStatus(runtime_.client(), sets_, set, {}, health));
      RETURN_IF_ERROR(remaining.status());
      return absl::Seconds(10);
    }
    EmitEvent(runtime_.client(), set, Severity::kWarning, "Abandoned",
              why + "; what remains is left to the garbage collector");
  }
  absl::StatusOr<apply::Record> record = LoadRecord(set);
  if (record.ok()) RETURN_IF_ERROR(record->Erase());
  RETURN_IF_ERROR(RemoveFinalizer(sets_, set));
  return kUntilChanged;
}

absl::StatusOr<std::vector<std::string>> Controller::RemoveMembers(const ManifestSet& set) {
  ASSIGN_OR_RETURN(apply::Record record, LoadRecord(set));
  ASSIGN_OR_RETURN(const apply::Report report,
                   executor_.Run(set, OptionsOf(set, stop_), {}, record));
  EmitEvents(set, report);
  // Clean-up never waits for an account that is gone, or that would go with the set. Owner
  // references then do the work.
  bool has_rights = true;
  for (const apply::Result& object : report.objects) {
    if (absl::IsPermissionDenied(object.error)) {
      has_rights = false;
    } else if (ReasonOf(object.error) != "LockOut") {
      RETURN_IF_ERROR(WithContext(object.error, object.Label()));
    }
  }
  return has_rights ? report.held : std::vector<std::string>();
}

absl::StatusOr<apply::Record> Controller::LoadRecord(const ManifestSet& set) const {
  return apply::Record::Load(runtime_.client(),
                             {set.key.ns, "lockstep-manifestset-" + set.key.name},
                             view::OwnerMark(kube::kManifestSets, set.key.name));
}

absl::StatusOr<StringMap> Controller::ReadCredential(const ManifestSet& set,
                                                     const std::string& amqp_user,
                                                     CredentialClaims::Claim& claim) {
  const auto user = runtime_.amqp_users().Get({set.key.ns, amqp_user});
  if (user == nullptr || !user->ready) {
    return WithReason(
        absl::FailedPreconditionError(absl::StrCat(
            "AMQPUser ", amqp_user, user == nullptr ? " does not exist" : " is not Ready")),
        kCredentialNotReady);
  }
  claim.Add(*user);
  const std::string& name = user->status.secret_name;
  const auto secret = runtime_.client().As(AccountOf(set)).Get(kube::kSecrets, {set.key.ns, name});
  if (!secret.ok()) return WithContext(secret.status(), "reading the credential in Secret " + name);
  return *view::DecodeData(*secret);
}

void Controller::EmitEvents(const ManifestSet& set, const apply::Report& report) const {
  if (IsForANode(set)) return;
  if (const std::string changes = DescribeChanges(report); !changes.empty()) {
    EmitEvent(runtime_.client(), set, Severity::kNormal, "Changed", changes);
  }
  for (const apply::Result& object : report.objects) {
    if (object.warning.empty()) continue;
    EmitEvent(runtime_.client(), set, Severity::kWarning, "StalePods",
              absl::StrCat(object.Label(), ": ", object.warning));
  }
}

absl::Status Controller::Fail(const ManifestSet& set, const absl::Status& error) {
  RETURN_IF_ERROR(WriteStatus(runtime_.client(), sets_, set, set.status, view::Health::Of(error)));
  return error;
}

}  // namespace lockstep::gateway::manifestset
