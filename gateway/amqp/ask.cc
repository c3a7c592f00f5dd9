#include "gateway/amqp/ask.h"

#include <map>

#include "gateway/amqp/observe.h"
#include "google/protobuf/arena.h"

namespace lockstep::gateway::identities {
namespace {

// The request has an identity for each user, in the same order.
class Inquiry {
 public:
  Inquiry(Runtime& runtime, const Service& service, std::span<UserWork> batch,
          absl::Status server_error, v1::PlanCredentialsRequest& request)
      : runtime_(runtime),
        service_(service),
        batch_(batch),
        server_error_(std::move(server_error)),
        request_(request) {}

  absl::StatusOr<v1::PlanCredentialsResponse> Run() {
    DescribeUsers();
    ASSIGN_OR_RETURN(v1::PlanCredentialsResponse response, Ask());
    if (NoteWhichAreHeld(response)) return Ask();
    return response;
  }

 private:
  void DescribeUsers() {
    std::map<std::string, bool> terminating;
    for (UserWork& work : batch_) {
      v1::Identity& identity = *request_.add_identities();
      DescribeUser(runtime_, work, identity);
      identity.mutable_progress()->MergeFrom(work.memory.progress);
      if (!server_error_.ok()) *identity.mutable_input_error() = rpc::ToProto(server_error_);
      if (identity.fate() != v1::Identity::FATE_DELETED) continue;
      const auto [known, is_new] = terminating.try_emplace(work.user->key.ns);
      if (is_new) known->second = runtime_.IsTerminating(known->first).value_or(false);
      if (known->second) identity.set_fate(v1::Identity::FATE_DELETED_WITH_NAMESPACE);
    }
  }

  absl::StatusOr<v1::PlanCredentialsResponse> Ask() const {
    return rpc::AnsweringAll(
        batch_.size(), &v1::PlanCredentialsResponse::plans_size,
        service_.Call(&v1::Identities::Stub::PlanCredentials, request_, kBatchTimeout));
  }

  // Looks for holders where a plan assumes that there is none. Says whether any was found.
  bool NoteWhichAreHeld(const v1::PlanCredentialsResponse& response) {
    std::vector<HoldQuery> queries;
    std::vector<int> asking;
    for (int i = 0; i < response.plans_size(); ++i) {
      const v1::Plan& plan = response.plans(i);
      if (!plan.assumes_unheld()) continue;
      queries.push_back(QueryFor(*batch_[i].user, batch_[i].secrets, plan.published_hold()));
      asking.push_back(i);
    }
    const auto cached = CachedHolders(runtime_, service_, queries);
    const auto live = LiveHolders(runtime_, service_, queries);
    bool found = false;
    for (size_t n = 0; const int i : asking) {
      const bool cache_settles_it = !cached[n].ok() || !cached[n]->empty();
      const absl::StatusOr<Holders>& holders = cache_settles_it ? cached[n] : live[n];
      ++n;
      batch_[i].error = WithContext(holders.status(), "looking for workloads that use its vhost");
      if (!holders.ok() || holders->empty()) continue;
      request_.mutable_identities(i)->mutable_progress()->set_held(true);
      found = true;
    }
    return found;
  }

  Runtime& runtime_;
  const Service& service_;
  const std::span<UserWork> batch_;
  const absl::Status server_error_;
  v1::PlanCredentialsRequest& request_;
};

}  // namespace

absl::StatusOr<v1::PlanCredentialsResponse> AskForPlans(Runtime& runtime, const Service& service,
                                                        const Target& target, bool read_all,
                                                        std::span<UserWork> batch) {
  // Without it, allocating and freeing thousands of identities takes a sixth of a check.
  google::protobuf::Arena arena;
  auto& request =
      *google::protobuf::Arena::Create<v1::PlanCredentialsRequest>(&arena, target.request);
  request.set_read_all(read_all);
  return Inquiry(runtime, service, batch, WithContext(target.spec_error, "its AMQPServer"), request)
      .Run();
}

absl::Status AskWithoutBroker(Runtime& runtime, const Service& service,
                              v1::PlanCredentialsRequest::Outage outage,
                              std::span<UserWork* const> batch) {
  v1::PlanCredentialsRequest request;
  request.set_outage(outage);
  for (UserWork* work : batch) {
    // Waiting for the broker may have taken long.
    work->secrets = OwnSecrets::Of(runtime, work->user->key);
    *request.add_identities() = DescribeWithoutBroker(*work);
  }
  ASSIGN_OR_RETURN(
      v1::PlanCredentialsResponse response,
      rpc::AnsweringAll(batch.size(), &v1::PlanCredentialsResponse::plans_size,
                        service.Call(&v1::Identities::Stub::PlanCredentials, request)));
  for (int i = 0; UserWork* work : batch) work->SetPlan(std::move(*response.mutable_plans(i++)));
  return absl::OkStatus();
}

}  // namespace lockstep::gateway::identities
