#include "gateway/amqp/ask.h"

#include <map>

#include "gateway/amqp/observe.h"
#include "google/protobuf/arena.h"
#include "lib/rpc/batch.h"
#include "lib/rpc/convert.h"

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
    RETURN_IF_ERROR(NoteWhichAreHeld());
    ASSIGN_OR_RETURN(v1::PlanCredentialsResponse response, Ask());
    if (NoteWhichAreHeldAfterAll(response)) return Ask();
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

  v1::Progress& ProgressOf(int i) { return *request_.mutable_identities(i)->mutable_progress(); }

  HoldQuery HoldOnPublished(int i) {
    const v1::Progress& progress = ProgressOf(i);
    const UserWork& work = batch_[i];
    std::vector<std::string> names = {progress.secret_name()};
    for (const SecretPtr& secret : work.secrets.credentials) {
      if (secret->key.name != progress.secret_name() &&
          UsernameIn(*secret) == progress.username()) {
        names.push_back(secret->key.name);
      }
    }
    return HoldOnUser(*work.user, work.secrets, progress.username(), names, absl::UnixEpoch());
  }

  // It matters only to a change of spec, so a fleet at rest is spared the search.
  absl::Status NoteWhichAreHeld() {
    std::vector<HoldQuery> queries;
    std::vector<int> asking;
    for (int i = 0; i < request_.identities_size(); ++i) {
      if (ProgressOf(i).username().empty() || IsUpToDate(*batch_[i].user)) continue;
      queries.push_back(HoldOnPublished(i));
      asking.push_back(i);
    }
    for (size_t n = 0; const auto& holders : CachedHolders(runtime_, service_, queries)) {
      RETURN_IF_ERROR(holders.status());
      ProgressOf(asking[n++]).set_held(!holders->empty());
    }
    return absl::OkStatus();
  }

  // Asks the server where a plan relies on the cache showing no holder. Says whether any was found.
  bool NoteWhichAreHeldAfterAll(const v1::PlanCredentialsResponse& response) {
    std::vector<HoldQuery> queries;
    std::vector<int> asking;
    for (int i = 0; i < response.plans_size(); ++i) {
      if (!response.plans(i).assumes_unheld()) continue;
      queries.push_back(HoldOnPublished(i));
      asking.push_back(i);
    }
    bool found = false;
    for (size_t n = 0; const auto& holders : LiveHolders(runtime_, service_, queries)) {
      const int i = asking[n++];
      batch_[i].error = WithContext(holders.status(), "looking for workloads that use its vhost");
      if (!holders.ok() || holders->empty()) continue;
      ProgressOf(i).set_held(true);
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

}  // namespace lockstep::gateway::identities
