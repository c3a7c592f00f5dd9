#include "gateway/amqp/server_reconciler.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "gateway/amqp/ask.h"
#include "gateway/amqp/move.h"
#include "gateway/amqp/offline.h"
#include "gateway/core/report.h"
#include "lib/base/log.h"
#include "lib/base/marks.h"
#include "lib/base/parallel.h"
#include "lib/base/text.h"
#include "lib/base/time.h"
#include "lib/process/metrics.h"
#include "lib/rpc/batch.h"
#include "lib/rpc/convert.h"
#include "lib/rpc/retry_after.h"

namespace lockstep::gateway::identities {
namespace {

// A check of more users takes several calls. This many, each in mid-rotation and with a CA, fit the
// memory that the amqp service gives a call.
constexpr size_t kLargestCheck = 6000;
// Reading a user by name costs the broker about as much as listing this many.
constexpr size_t kUsersPerRead = 16;
// With fewer users, planning for all costs less than asking whether any has changed.
constexpr int kDigestFrom = 256;
constexpr absl::Duration kReleaseInterval = absl::Milliseconds(500);
constexpr absl::Duration kFirstRetry = absl::Milliseconds(500);
constexpr absl::Duration kLongestRetry = absl::Seconds(10);

const metrics::Gauge kUp("lockstep_amqp_server_up", "Whether the server's last check succeeded.");
const metrics::Gauge kUsers("lockstep_amqp_users", "AMQPUsers of a server.");
const metrics::Gauge kUnready("lockstep_amqp_users_not_ready",
                              "AMQPUsers that are neither Ready, revoked nor being deleted.");
const metrics::Gauge kCredentialAge("lockstep_amqp_oldest_credential_age_seconds",
                                    "Age of a server's oldest published credential.");
const metrics::Gauge kRetiring("lockstep_amqp_retiring_users",
                               "Broker users that are waiting to be deleted.");
const metrics::Gauge kRetiringAge("lockstep_amqp_oldest_retiring_age_seconds",
                                  "How long the oldest retiring user has waited.");
const metrics::Counter kRepairs("lockstep_amqp_repairs_total",
                                "Published users that had to be put right on the broker.");

metrics::Labels LabelsOf(const kube::Key& server) {
  return {{"namespace", server.ns}, {"server", server.name}};
}

void RemoveGauges(const kube::Key& server) {
  for (const auto* gauge : {&kUp, &kUsers, &kUnready, &kCredentialAge, &kRetiring, &kRetiringAge}) {
    gauge->Remove(LabelsOf(server));
  }
}

void SetGauges(const kube::Key& server,
               const std::vector<std::shared_ptr<const view::AmqpUser>>& users) {
  const absl::Time now = absl::Now();
  absl::Time oldest_credential = now;
  absl::Time oldest_retiring = now;
  double count = 0;
  double unready = 0;
  double retiring = 0;
  for (const auto& user : users) {
    if (user->Server() == server) {
      ++count;
      if (!user->ready && !user->deleting && !user->IsRevoked()) ++unready;
      oldest_credential = std::min(oldest_credential, user->status.issued_at.value_or(now));
    }
    for (const api::amqp_user::Retiring& entry : user->status.retiring) {
      if (user->ServerNamed(entry.server) != server) continue;
      ++retiring;
      oldest_retiring = std::min(oldest_retiring, entry.since.value_or(now));
    }
  }
  const metrics::Labels labels = LabelsOf(server);
  kUsers.Set(labels, count);
  kUnready.Set(labels, unready);
  kCredentialAge.Set(labels, absl::ToDoubleSeconds(now - oldest_credential));
  kRetiring.Set(labels, retiring);
  kRetiringAge.Set(labels, absl::ToDoubleSeconds(now - oldest_retiring));
}

bool HasWorkOn(const view::AmqpUser& user, const kube::Key& server) {
  if (user.deleting && !user.HasFinalizer()) return false;
  // The server that it belongs on abandons it for all.
  if (user.IsAbandoned()) return user.Server() == server;
  return std::ranges::count(user.Servers(), server) > 0;
}

absl::Time Now() { return MonotonicClock().TimeNow(); }

}  // namespace

ServerReconciler::ServerReconciler(Runtime& runtime, kube::Cache<view::AmqpServer>& servers,
                                   const Service& service, kube::Key key)
    : runtime_(runtime), servers_(servers), service_(service), key_(std::move(key)) {}

ServerReconciler::~ServerReconciler() { RemoveGauges(key_); }

void ServerReconciler::MarkReleased(const kube::Key& user) {
  const absl::Time now = Now();
  if (now >= release_at_) release_at_ = std::max(now, release_at_ + kReleaseInterval);
  dirty_.AddAfter(user, release_at_ - now);
}

bool ServerReconciler::IsUnused() const {
  return user_count_ == 0 && servers_.Get(key_) == nullptr;
}

std::vector<std::shared_ptr<const view::AmqpUser>> ServerReconciler::Users() const {
  return runtime_.amqp_users().Find(view::RefersTo(kube::kAmqpServers, key_));
}

std::vector<std::shared_ptr<const view::AmqpUser>> ServerReconciler::RemainingUsers() const {
  std::vector<std::shared_ptr<const view::AmqpUser>> users = Users();
  std::erase_if(users, [](const auto& user) { return !user->HasFinalizer(); });
  if (!users.empty()) return users;
  // The status of one whose serverRef has only just changed does not name this server yet.
  users = runtime_.amqp_users().All();
  std::erase_if(users, [&](const auto& user) {
    if (!user->HasFinalizer()) return true;
    return runtime_.WatchNamespace(user->key.ns) && !Uses(runtime_, servers_, *user, key_);
  });
  return users;
}

absl::StatusOr<absl::Duration> ServerReconciler::Reconcile() {
  const bool changed = server_changed_.exchange(false);
  if (changed) scope_.Widen();
  const std::shared_ptr<const view::AmqpServer> server = servers_.Get(key_);
  // Only a new spec, which may name another broker, cuts short the time that a broker asked for.
  const bool must_wait =
      Now() < busy_until_ && server != nullptr && server->generation == checked_generation_;
  const bool checks = (changed && !must_wait) || Now() >= next_check_;
  if (checks) {
    // It must not vanish from under the users that are about to be issued.
    absl::Status status =
        server == nullptr || server->deleting ? absl::OkStatus() : AddFinalizer(servers_, *server);
    if (absl::IsAborted(status)) {
      MarkServer();
      return kFirstRetry / 10;
    }
    if (status.ok()) status = CheckServer(server.get());
    if (status.ok()) CheckVhosts(*server);
    outage_ = absl::OkStatus();
    busy_until_ = absl::InfinitePast();
    MarkUsersOfCheck();
    if (!status.ok()) NoteOutage(std::move(status));
  }

  const bool in_check = unchecked_ > 0;
  unchecked_ -= std::min(unchecked_, kLargestCheck);
  RunBatch(server.get(), dirty_.TakeDue(in_check ? kLargestCheck : kBatchSize), in_check);

  if (checks && outage_.ok()) {
    failures_ = 0;
    const bool retries_vhosts =
        Health().state == view::Health::State::kRetrying && !vhosts_.error.ok();
    next_check_ = Now() + (retries_vhosts ? std::min(target_->check_interval, kLongestRetry)
                                          : target_->check_interval);
  }
  if (server == nullptr) {
    RemoveGauges(key_);
  } else {
    if (checks) SetGauges(key_, Users());
    kUp.Set(LabelsOf(key_), outage_.ok() ? 1 : 0);
    RETURN_IF_ERROR(ReportServer(*server));
  }
  return std::min(dirty_.UntilNext(), next_check_ - Now());
}

absl::StatusOr<std::string> ServerReconciler::OwnerId(const view::AmqpServer& server) {
  if (const std::string& given = server.spec.owner_id; !given.empty()) return given;
  if (cluster_id_.empty()) {
    ASSIGN_OR_RETURN(const Json system,
                     runtime_.client().Get(kube::kNamespaces, {"", "kube-system"}),
                     WithContext(_, "spec.ownerId is not set, and its default cannot be read"));
    cluster_id_ = StringAt(system, "metadata", "uid");
  }
  return cluster_id_;
}

absl::Status ServerReconciler::CheckServer(const view::AmqpServer* server) {
  if (server == nullptr) {
    target_.reset();
    return WithReason(absl::NotFoundError("it does not exist; create it"), kServerNotFound);
  }
  checked_generation_ = server->generation;
  ASSIGN_OR_RETURN(const std::string owner_id, OwnerId(*server));
  absl::StatusOr<Target> target = ResolveTarget(runtime_, *server, owner_id);
  if (target.ok()) {
    target_ = *std::move(target);
  } else if (!absl::IsNotFound(target.status()) || !target_.has_value() ||
             !runtime_.IsTerminating(key_.ns).value_or(false)) {
    // A namespace's Secrets go first, so only its clean-up uses the account that was read last.
    return target.status();
  }
  if (unreachable_at_) *target_->request.mutable_unreachable_at() = rpc::ToProto(*unreachable_at_);
  absl::Status status = CheckBroker();
  if (!absl::IsInvalidArgument(status)) return status;
  // If it is only the AMQP hosts that are wrong, the management API will answer without them.
  target_->DropListeners(status);
  return CheckBroker();
}

absl::Status ServerReconciler::CheckBroker() {
  v1::CheckBrokerRequest request;
  *request.mutable_broker() = target_->request.broker();
  request.set_digest_users(user_count_ >= kDigestFrom);
  if (request.broker().amqp().hosts().empty()) request.mutable_broker()->clear_amqp();
  ASSIGN_OR_RETURN(const v1::CheckBrokerResponse response,
                   service_.Call(&v1::Identities::Stub::CheckBroker, request));
  version_ = response.version();
  users_digest_ = response.users_digest();
  return absl::OkStatus();
}

void ServerReconciler::CheckVhosts(const view::AmqpServer& server) {
  vhosts_ = EnsureVhosts(service_, target_->request.broker());
  // Changes for a new spec are no repair.
  if (vhosts_.changes.empty() || !server.IsObserved()) return;
  EmitEvent(runtime_.client(), server, Severity::kWarning, "Repaired",
            "restored what was missing or changed on the broker: " + ListSome(vhosts_.changes, 3));
}

void ServerReconciler::MarkUsersOfCheck() {
  const auto some = scope_.Begin(std::exchange(users_digest_, ""), Now());
  checks_all_ = !some.has_value();
  if (some) {
    for (const kube::Key& user : *some) dirty_.Add(user);
  } else {
    for (const auto& user : Users()) dirty_.Add(user->key);
  }
  unchecked_ = dirty_.size();
}

void ServerReconciler::NoteOutage(absl::Status outage) {
  outage_ = std::move(outage);
  scope_.Widen();
  const absl::Duration longest =
      target_.has_value() ? std::min(target_->check_interval, kLongestRetry) : kLongestRetry;
  busy_until_ = Now() + rpc::RetryAfterOf(outage_).value_or(absl::ZeroDuration());
  next_check_ = std::max(busy_until_, Now() + ExponentialDelay(++failures_, kFirstRetry, longest));
  const bool got_no_answer = absl::IsUnavailable(outage_) || absl::IsDeadlineExceeded(outage_);
  if (got_no_answer && ReasonOf(outage_) != rpc::kServiceUnavailable) unreachable_at_ = absl::Now();
}

void ServerReconciler::RunBatch(const view::AmqpServer* server,
                                std::vector<kube::WorkQueue::Ticket> tickets, bool in_check) {
  const bool is_large = tickets.size() >= kUsersPerRead &&
                        tickets.size() * kUsersPerRead >= static_cast<size_t>(user_count_);
  struct Group {
    std::vector<UserWork> batch;
    std::vector<kube::WorkQueue::Ticket*> tickets;
  } abandoned, others;
  Group all;
  for (kube::WorkQueue::Ticket& ticket : tickets) {
    scope_.Include(ticket.key());
    if (!runtime_.WatchNamespace(ticket.key().ns)) {
      ticket.Succeed(kFirstRetry / 2);
      continue;
    }
    UserWork work{.user = runtime_.amqp_users().Get(ticket.key()), .server = key_};
    auto remembered = memories_.extract(ticket.key());
    if (work.user == nullptr || !HasWorkOn(*work.user, key_)) {
      scope_.Exclude(ticket.key());
      ticket.Succeed();
      continue;
    }
    if (remembered && remembered.mapped().uid == work.user->uid)
      work.memory = std::move(remembered.mapped());
    all.batch.push_back(std::move(work));
    all.tickets.push_back(&ticket);
  }
  const std::vector<absl::Status> observed = Observe(all.batch);
  for (size_t i = 0; i < observed.size(); ++i) {
    if (!observed[i].ok()) {
      all.tickets[i]->Fail();
      continue;
    }
    Group& group = all.batch[i].user->IsAbandoned() ? abandoned : others;
    group.batch.push_back(std::move(all.batch[i]));
    group.tickets.push_back(all.tickets[i]);
  }
  RunOffline(runtime_, service_, absl::OkStatus(), /*certain=*/false, abandoned.batch);

  const std::span<UserWork> unplanned =
      ReconcileInParts(others.batch, (in_check && checks_all_) || is_large);
  if (server != nullptr) NoteRepairs(*server, others.batch);
  if (!outage_.ok() && !absl::IsCancelled(outage_)) {
    // One failed request is not worth two status writes for each of thousands of users, and a
    // service that is away says nothing about the broker.
    const bool certain = failures_ > 1 && ReasonOf(outage_) != rpc::kServiceUnavailable;
    RunOffline(runtime_, service_, WithContext(outage_, "AMQPServer " + key_.ToString()), certain,
               unplanned);
  }

  for (Group* group : {&abandoned, &others}) {
    for (size_t i = 0; i < group->batch.size(); ++i) {
      UserWork& work = group->batch[i];
      if (in_check && work.needs_nothing) scope_.Exclude(work.user->key);
      if (!work.memory.empty()) {
        work.memory.uid = work.user->uid;
        memories_[work.user->key] = std::move(work.memory);
      }
      if (work.next == UserWork::Next::kWait) group->tickets[i]->Succeed(work.again);
      if (work.next != UserWork::Next::kBackOff) continue;
      dirty_.AddAfter(work.user->key, work.again);
      group->tickets[i]->Fail();
    }
  }
}

std::vector<absl::Status> ServerReconciler::Observe(std::span<UserWork> batch) {
  std::vector<size_t> moving;
  for (size_t i = 0; i < batch.size(); ++i) {
    UserWork& work = batch[i];
    work.secrets = OwnSecrets::Of(runtime_, work.user->key);
    if (MayBeMoving(work)) moving.push_back(i);
  }
  std::vector<absl::Status> results(batch.size());
  ParallelFor(moving.size(), kWriteWidth, [&](size_t n) {
    UserWork& work = batch[moving[n]];
    absl::Status& status = results[moving[n]] = RecordMove(runtime_, servers_, work);
    if (status.ok() || absl::IsAborted(status)) return;
    log::Warning("cannot record a move",
                 {{"key", work.user->key.ToString()}, {"error", status.message()}});
  });
  return results;
}

absl::Status ServerReconciler::ReconcileUsers(std::span<UserWork> batch, bool read_all) {
  ASSIGN_OR_RETURN(v1::PlanCredentialsResponse plans,
                   AskForPlans(runtime_, service_, *target_, read_all, batch));
  ExecutePlans(runtime_, service_, *target_, std::move(plans), batch);
  return absl::OkStatus();
}

std::span<UserWork> ServerReconciler::ReconcileInParts(std::span<UserWork> batch, bool read_all) {
  for (rpc::BatchLimit limit; outage_.ok() && !batch.empty();) {
    const std::span<UserWork> part = batch.first(limit.Of(batch.size()));
    absl::Status status = ReconcileUsers(part, read_all);
    if (limit.Shrink(part.size(), status)) continue;
    if (rpc::IsTooLarge(status)) {
      // What is too large is either this one user, or the broker's list of all.
      limit.Reset();
      if (read_all) status = ReconcileUsers(part, /*read_all=*/false);
      if (status.ok()) read_all = false;
    }
    if (rpc::IsTooLarge(status)) {
      RunOffline(runtime_, service_, status, /*certain=*/true, part);
    } else if (!status.ok()) {
      NoteOutage(std::move(status));
      break;
    }
    batch = batch.subspan(part.size());
  }
  return batch;
}

void ServerReconciler::NoteRepairs(const view::AmqpServer& server,
                                   const std::vector<UserWork>& batch) const {
  std::vector<std::string> repairs;
  for (const UserWork& work : batch) {
    if (!work.repaired) continue;
    repairs.push_back(
        absl::StrCat(work.user->key.ToString(), " (", absl::StrJoin(work.plan.drift(), ", "), ")"));
  }
  if (repairs.empty()) return;
  kRepairs.Add(LabelsOf(key_), static_cast<double>(repairs.size()));
  EmitEvent(runtime_.client(), server, Severity::kWarning, "Repaired",
            absl::StrCat("restored what was missing or changed on the broker for ",
                         ListSome(repairs, 3)));
}

view::Health ServerReconciler::Health() const {
  if (!outage_.ok()) return view::Health::Of(outage_);
  if (!target_->spec_error.ok()) return view::Health::Of(target_->spec_error);
  if (!vhosts_.error.ok()) return view::Health::Of(vhosts_.error);
  view::Health health{view::Health::State::kReady, "Ready", "the broker answers"};
  if (!vhosts_.lacking_queue_type.empty()) {
    absl::StrAppend(&health.message, "; RabbitMQ ", version_,
                    " has no defaultQueueType, so the default is classic on vhost ",
                    ListSome(vhosts_.lacking_queue_type, 3));
  }
  return health;
}

absl::Status ServerReconciler::ReportServer(const view::AmqpServer& server) {
  if (server.generation != checked_generation_ && outage_.ok()) return absl::OkStatus();
  view::Health health = Health();
  if (server.deleting) {
    if (!server.HasFinalizer()) return absl::OkStatus();
    std::vector<std::string> users;
    bool all_have_moved = true;
    for (const auto& user : RemainingUsers()) {
      users.push_back(user->key.ToString());
      all_have_moved = all_have_moved && user->Server() != key_;
    }
    if (users.empty() || server.IsAbandoned()) {
      RETURN_IF_ERROR(RemoveFinalizer(servers_, server));
      if (users.empty()) return absl::OkStatus();
      EmitEvent(runtime_.client(), server, Severity::kWarning, "Abandoned",
                "it was abandoned, which leaves behind the broker users of " + ListSome(users, 10));
      return absl::OkStatus();
    }
    health = {
        view::Health::State::kProgressing, "HasUsers",
        absl::StrCat("deletion waits for the AMQPUsers ", ListSome(users, 3),
                     all_have_moved
                         ? ", which have moved, to retire their broker users here; see their status"
                         : "; delete them",
                     ", or set the annotation ", marks::kAbandon, "=true")};
  }
  // What is not known at the moment stays as it was.
  api::amqp_server::Status status = server.status;
  if (!version_.empty()) status.version = version_;
  const std::string& owner_id = server.spec.owner_id.empty() ? cluster_id_ : server.spec.owner_id;
  if (!owner_id.empty()) status.owner_id = owner_id;
  return WriteStatus(runtime_.client(), servers_, server, status, health);
}

}  // namespace lockstep::gateway::identities
