#include "gateway/amqp/evidence.h"

#include "gateway/amqp/ask.h"
#include "gateway/amqp/holders.h"
#include "gateway/amqp/user_work.h"
#include "lib/base/parallel.h"

namespace lockstep::gateway::identities {
namespace {

absl::Status ConfirmSpec(Runtime& runtime, const view::AmqpUser& user) {
  ASSIGN_OR_RETURN(const auto live, runtime.amqp_users().Refresh(user.key),
                   WithContext(_, "reading the AMQPUser"));
  if (live != nullptr && live->uid == user.uid && live->generation == user.generation) {
    return absl::OkStatus();
  }
  return absl::AbortedError("its spec has changed");
}

struct Candidate {
  const UserWork& work;
  Leaving& leaving;
};

}  // namespace

Removable LiveCheck::Allow(const UserWork& work, const v1::Retirement& retirement) {
  Removable removable;
  if (retirement.has_removal()) removable.removal_ = retirement.removal();
  for (const std::string& name : retirement.secret_names()) {
    if (SecretPtr secret = work.secrets.Find(name)) removable.secrets_.push_back(std::move(secret));
  }
  return removable;
}

void LiveCheck::OfRetirements(Runtime& runtime, const Service& service,
                              std::span<UserWork* const> batch) {
  std::vector<Candidate> all;
  std::vector<HoldQuery> queries;
  for (UserWork* work : batch) {
    for (Leaving& leaving : work->leaving) {
      all.push_back({*work, leaving});
      queries.push_back(QueryFor(*work->user, work->secrets, leaving.plan.hold()));
    }
  }

  // The cache settles most. Only where it shows no holder, and that matters, is the server asked.
  std::vector<Candidate> forced;
  std::vector<Candidate> in_doubt;
  std::vector<HoldQuery> live_queries;
  for (size_t i = 0; const auto& holders : CachedHolders(runtime, service, queries)) {
    const v1::Retirement& plan = all[i].leaving.plan;
    all[i].leaving.Note(holders);
    const bool matters =
        plan.has_restore() || plan.step() == v1::Retirement::STEP_REMOVE_UNLESS_HELD;
    if (plan.step() == v1::Retirement::STEP_REMOVE) {
      forced.push_back(all[i]);
    } else if (matters && holders.ok() && holders->empty()) {
      in_doubt.push_back(all[i]);
      live_queries.push_back(std::move(queries[i]));
    }
    ++i;
  }

  for (size_t i = 0; const auto& holders : LiveHolders(runtime, service, live_queries)) {
    const auto& [work, leaving] = in_doubt[i++];
    leaving.Note(holders);
    const bool is_unheld = leaving.problem.ok() && leaving.holders.empty();
    if (is_unheld && leaving.plan.step() == v1::Retirement::STEP_REMOVE_UNLESS_HELD) {
      leaving.removable = Allow(work, leaving.plan);
    }
  }
  ParallelFor(forced.size(), kWriteWidth, [&](size_t i) {
    Leaving& leaving = forced[i].leaving;
    const absl::Status confirmed = ConfirmSpec(runtime, *forced[i].work.user);
    leaving.problem.Update(confirmed);
    if (confirmed.ok()) leaving.removable = Allow(forced[i].work, leaving.plan);
  });
}

absl::StatusOr<Removable> LiveCheck::OfEnding(Runtime& runtime, const view::AmqpUser& user) {
  Removable removable;
  removable.secrets_ = OwnSecrets::Of(runtime, user.key).All();
  // A revoked user at rest has none, and so costs no request.
  if (!removable.secrets_.empty()) RETURN_IF_ERROR(ConfirmSpec(runtime, user));
  return removable;
}

std::vector<absl::Status> RemoveBrokerUsers(const Service& service, const v1::Broker& broker,
                                            const std::vector<const Removable*>& all) {
  std::vector<absl::Status> results(all.size());
  v1::RemoveUsersRequest request;
  std::vector<absl::Status*> sinks;
  for (size_t i = 0; i < all.size(); ++i) {
    const std::optional<v1::Removal>& removal = all[i]->removal();
    if (!removal.has_value()) continue;
    *request.add_removals() = *removal;
    sinks.push_back(&results[i]);
  }
  if (sinks.empty()) return results;
  *request.mutable_broker() = broker;
  Distribute(service.Call(&v1::Identities::Stub::RemoveUsers, request, kBatchTimeout), sinks);
  return results;
}

absl::Status DeleteSecrets(Runtime& runtime, const Removable& removable) {
  absl::Status status;
  for (const SecretPtr& secret : removable.secrets()) {
    status.Update(WithContext(runtime.secrets().Delete(*secret), "deleting " + secret->key.name));
  }
  return status;
}

}  // namespace lockstep::gateway::identities
