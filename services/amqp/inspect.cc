// The calls that only read a broker.

#include <algorithm>

#include "absl/random/random.h"
#include "absl/time/clock.h"
#include "lib/base/crypto.h"
#include "lib/base/parallel.h"
#include "lib/rpc/convert.h"
#include "services/amqp/calls.h"
#include "services/amqp/hidden_passwords.h"
#include "services/amqp/plan.h"
#include "services/amqp/quiet.h"
#include "services/amqp/retire.h"
#include "services/amqp/validate.h"
#include "services/amqp/without_broker.h"

namespace lockstep::amqp {
namespace {

// How many passwords one plan tests by logging in, where the broker gives no hash in any way.
constexpr size_t kMostTestLogins = 32;

// 160 bits, in characters that need no quoting anywhere.
std::string NewPassword() { return RandomSuffix(32); }

struct Waiting {
  const v1::Progress& progress;
  const v1::Plan& plan;
  v1::Retirement& retirement;
};

void AddConnections(const Access& access, Management& broker, const std::vector<Waiting>& all) {
  std::vector<const Waiting*> asked;
  std::vector<std::string> usernames;
  for (const Waiting& waiting : all) {
    if (!WaitsForConnections(waiting.retirement.removal())) continue;
    asked.push_back(&waiting);
    usernames.push_back(waiting.retirement.username());
  }
  access.links.AwaitClosed(usernames, access.budget.deadline);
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
      if (!WouldCutOff(retirement.removal(), connection)) continue;
      if (in_doubt) broker.CompareWithStatistics(connection);
      in_doubt = connection.unconfirmed();
      *retirement.add_connections() = std::move(connection);
    }
  });
}

absl::Status LearnHiddenPasswords(const v1::PlanCredentialsRequest& request, const Access& access,
                                  Management& broker, Accounts& accounts) {
  std::vector<PasswordQuestion> questions;
  std::vector<PasswordQuestion> routine;
  for (HiddenPassword& hidden : HiddenPasswords(request, accounts)) {
    Account* account = &accounts.at(hidden.username);
    (hidden.decides_ownership ? questions : routine)
        .push_back({std::move(hidden.username), std::move(hidden.expected), account});
  }
  // A plan for a few users must cost the same on any broker, so it leaves these to the next check.
  if (request.read_all()) {
    // If only some can be tested, each gets its turn by chance.
    std::ranges::shuffle(routine, absl::BitGen());
    questions.insert(questions.end(), routine.begin(), routine.end());
  }
  RETURN_IF_ERROR(AnswerFromExport(broker, questions));

  std::erase_if(questions, [](const PasswordQuestion& question) { return !question.IsOpen(); });
  const v1::Listeners& listeners = request.broker().amqp();
  absl::StatusOr<std::vector<HostPort>> hosts = ParseHosts(listeners);
  if (questions.empty() || listeners.skip_login_proof() || !hosts.ok()) return absl::OkStatus();
  Prover prover(*std::move(hosts), listeners.tls(), RouteFor(listeners.trust()),
                access.budget.deadline);
  AnswerByLogin(prover, std::span(questions).first(std::min(questions.size(), kMostTestLogins)));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::CheckBrokerResponse> CheckBroker(const v1::CheckBrokerRequest& request,
                                                    const Access& access) {
  if (request.broker().has_amqp()) RETURN_IF_ERROR(ParseHosts(request.broker().amqp()).status());
  ASSIGN_OR_RETURN(const auto broker, Management::Open(request.broker().management(), access));
  v1::CheckBrokerResponse response;
  ASSIGN_OR_RETURN(*response.mutable_version(), broker->Version());
  // Without one the caller plans for every user, and then learns what is wrong.
  if (request.digest_users()) response.set_users_digest(broker->DigestOfAll().value_or(""));
  return response;
}

absl::StatusOr<v1::PlanCredentialsResponse> ReadAndPlan(const v1::PlanCredentialsRequest& request,
                                                        const Access& access) {
  RETURN_IF_ERROR(CheckBatchSize(request.identities_size()));
  if (request.outage() != v1::PlanCredentialsRequest::OUTAGE_UNSPECIFIED) {
    return PlanWithoutBroker(request);
  }
  ASSIGN_OR_RETURN(const auto broker, Management::Open(request.broker().management(), access));
  ASSIGN_OR_RETURN(Accounts accounts,
                   request.read_all() ? broker->ReadAll() : broker->Read(UsernamesToRead(request)));
  RETURN_IF_ERROR(LearnHiddenPasswords(request, access, *broker, accounts));
  ASSIGN_OR_RETURN(v1::PlanCredentialsResponse response,
                   PlanCredentials(request, accounts, absl::Now(), &NewPassword));
  std::vector<Waiting> all;
  for (int i = 0; i < response.plans_size(); ++i) {
    for (v1::Retirement& retirement : *response.mutable_plans(i)->mutable_retirements()) {
      all.push_back({request.identities(i).progress(), response.plans(i), retirement});
    }
  }
  AddConnections(access, *broker, all);
  const absl::Time now = absl::Now();
  for (const Waiting& waiting : all) {
    NoteClients(waiting.progress, waiting.plan, waiting.retirement);
    AwaitQuiet(waiting.progress, now, waiting.retirement, rpc::FromProto(request.unreachable_at()));
  }
  for (v1::Plan& plan : *response.mutable_plans()) {
    if (std::ranges::any_of(plan.retirements(), RemovesUnrecordedUser)) {
      plan.set_assumes_complete(true);
    }
  }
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
