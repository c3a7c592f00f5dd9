#include "gateway/amqp/plans.h"

#include <map>

#include "gateway/amqp/identity.h"
#include "google/protobuf/arena.h"
#include "lib/rpc/batch.h"
#include "lib/rpc/convert.h"

namespace lockstep::gateway::identities {
namespace {

// The request has an identity for each item, in the same order.
class Inquiry {
 public:
  Inquiry(Runtime& runtime, const Service& service, std::span<Item> items,
          absl::Status server_error, v1::PlanCredentialsRequest& request)
      : runtime_(runtime),
        service_(service),
        items_(items),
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
    for (Item& item : items_) {
      item.secrets = OwnSecrets::Of(runtime_, item.user->key);
      v1::Identity& identity = *request_.add_identities();
      DescribeUser(runtime_, *item.user, item.secrets, identity);
      identity.mutable_progress()->MergeFrom(item.memory.progress);
      if (!server_error_.ok()) *identity.mutable_input_error() = rpc::ToProto(server_error_);
      if (identity.fate() != v1::Identity::FATE_DELETED) continue;
      const auto [known, is_new] = terminating.try_emplace(item.user->key.ns);
      if (is_new) known->second = runtime_.IsTerminating(known->first).value_or(false);
      if (known->second) identity.set_fate(v1::Identity::FATE_DELETED_WITH_NAMESPACE);
    }
  }

  absl::StatusOr<v1::PlanCredentialsResponse> Ask() const {
    return rpc::AnsweringAll(
        items_.size(), &v1::PlanCredentialsResponse::plans_size,
        service_.Call(&v1::Identities::Stub::PlanCredentials, request_, kBatchTimeout));
  }

  v1::Progress& ProgressOf(int i) { return *request_.mutable_identities(i)->mutable_progress(); }

  HoldQuery HoldOnPublished(int i) {
    const v1::Progress& progress = ProgressOf(i);
    const Item& item = items_[i];
    std::vector<std::string> names = {progress.secret_name()};
    for (const SecretPtr& secret : item.secrets.credentials) {
      if (secret->key.name != progress.secret_name() &&
          UsernameIn(*secret) == progress.username()) {
        names.push_back(secret->key.name);
      }
    }
    return HoldOnUser(*item.user, item.secrets, progress.username(), names, absl::UnixEpoch());
  }

  // It matters only to a change of spec, so a fleet at rest is spared the search.
  absl::Status NoteWhichAreHeld() {
    std::vector<HoldQuery> queries;
    std::vector<int> asking;
    for (int i = 0; i < request_.identities_size(); ++i) {
      if (ProgressOf(i).username().empty() || IsUpToDate(*items_[i].user)) continue;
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
      items_[i].error = WithContext(holders.status(), "looking for workloads that use its vhost");
      if (!holders.ok() || holders->empty()) continue;
      ProgressOf(i).set_held(true);
      found = true;
    }
    return found;
  }

  Runtime& runtime_;
  const Service& service_;
  const std::span<Item> items_;
  const absl::Status server_error_;
  v1::PlanCredentialsRequest& request_;
};

}  // namespace

absl::StatusOr<v1::PlanCredentialsResponse> GetPlans(Runtime& runtime, const Service& service,
                                                     const Target& target, bool read_all,
                                                     std::span<Item> items) {
  // Without it, allocating and freeing thousands of identities takes a sixth of a check.
  google::protobuf::Arena arena;
  auto& request =
      *google::protobuf::Arena::Create<v1::PlanCredentialsRequest>(&arena, target.request);
  request.set_read_all(read_all);
  return Inquiry(runtime, service, items, WithContext(target.spec_error, "its AMQPServer"), request)
      .Run();
}

}  // namespace lockstep::gateway::identities
