// The calls that only read a broker.

#include <algorithm>

#include "absl/time/clock.h"
#include "lib/base/crypto.h"
#include "lib/base/parallel.h"
#include "lib/rpc/convert.h"
#include "services/amqp/calls.h"
#include "services/amqp/plan.h"
#include "services/amqp/quiet.h"
#include "services/amqp/validate.h"

namespace lockstep::amqp {
namespace {

// 160 bits, in characters that need no quoting anywhere.
std::string NewPassword() { return RandomSuffix(32); }

struct Waiting {
  const v1::Progress& progress;
  v1::Retirement& retirement;
};

void AddConnections(Management& broker, const std::vector<Waiting>& all) {
  std::vector<const Waiting*> asked;
  std::vector<std::string> usernames;
  for (const Waiting& waiting : all) {
    if (!WaitsForConnections(waiting.retirement)) continue;
    asked.push_back(&waiting);
    usernames.push_back(waiting.retirement.username());
  }
  std::vector<absl::StatusOr<ConnectionList>> lists = broker.Connections(usernames);
  ParallelFor(asked.size(), kBrokerConcurrency, [&](size_t i) {
    v1::Retirement& retirement = asked[i]->retirement;
    if (!lists[i].ok()) {
      *retirement.mutable_connections_error() = rpc::ToProto(lists[i].status());
      return;
    }
    std::ranges::sort(*lists[i], {}, &v1::Connection::name);
    // One that is confirmed settles it.
    bool in_doubt = WaitsOnlyForConnections(asked[i]->progress, retirement);
    for (v1::Connection& connection : *lists[i]) {
      in_doubt = in_doubt && broker.IsUnconfirmed(connection);
      connection.set_unconfirmed(in_doubt);
      *retirement.add_connections() = std::move(connection);
    }
  });
}

}  // namespace

absl::StatusOr<v1::CheckBrokerResponse> CheckBroker(const v1::CheckBrokerRequest& request,
                                                    const Access& access) {
  if (request.broker().has_amqp()) RETURN_IF_ERROR(ParseHosts(request.broker().amqp()).status());
  ASSIGN_OR_RETURN(const auto broker, Management::Open(request.broker().management(), access));
  v1::CheckBrokerResponse response;
  ASSIGN_OR_RETURN(*response.mutable_version(), broker->Version());
  return response;
}

absl::StatusOr<v1::PlanCredentialsResponse> ReadAndPlan(const v1::PlanCredentialsRequest& request,
                                                        const Access& access) {
  RETURN_IF_ERROR(CheckBatchSize(request.identities_size()));
  ASSIGN_OR_RETURN(const auto broker, Management::Open(request.broker().management(), access));
  ASSIGN_OR_RETURN(const Accounts accounts,
                   request.read_all() ? broker->ReadAll() : broker->Read(UsernamesToRead(request)));
  ASSIGN_OR_RETURN(v1::PlanCredentialsResponse response,
                   PlanCredentials(request, accounts, absl::Now(), &NewPassword));
  std::vector<Waiting> all;
  for (int i = 0; i < response.plans_size(); ++i) {
    for (v1::Retirement& retirement : *response.mutable_plans(i)->mutable_retirements()) {
      all.push_back({request.identities(i).progress(), retirement});
    }
  }
  AddConnections(*broker, all);
  const absl::Time now = absl::Now();
  for (const Waiting& waiting : all) AwaitQuiet(waiting.progress, now, waiting.retirement);
  return response;
}

absl::StatusOr<v1::ListConnectionsResponse> ListConnections(
    const v1::ListConnectionsRequest& request, const Access& access) {
  RETURN_IF_ERROR(ValidateUsername(request.username()));
  ASSIGN_OR_RETURN(const auto broker, Management::Open(request.broker().management(), access));
  ASSIGN_OR_RETURN(const ConnectionList open,
                   std::move(broker->Connections({request.username()}).front()));
  v1::ListConnectionsResponse response;
  response.mutable_connections()->Add(open.begin(), open.end());
  return response;
}

}  // namespace lockstep::amqp
