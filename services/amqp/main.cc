// lockstep-amqp: issues, repairs and retires RabbitMQ users.

#include "absl/time/clock.h"
#include "lib/rpc/retry_after.h"
#include "lib/rpc/server.h"
#include "lockstep/amqp/v1/identities.grpc.pb.h"
#include "services/amqp/calls.h"
#include "services/amqp/holders.h"
#include "services/amqp/management.h"

namespace lockstep::amqp {
namespace {

Budget BudgetOf(const rpc::Call& call) {
  // It ends a little before the caller's, so that the caller still hears which broker was slow.
  const absl::Duration margin = std::min(absl::Seconds(1), (call.deadline - absl::Now()) / 10);
  // gRPC lets only a few threads ask about one call at a time.
  const auto cancelled = [&context = call.context, mu = std::make_shared<absl::Mutex>()] {
    const absl::MutexLock lock(*mu);
    return context.IsCancelled();
  };
  return {call.deadline - margin, cancelled};
}

template <typename Request, typename Response>
void AddBrokerCall(rpc::Service& service, Links& links,
                   absl::StatusOr<Response> (*handler)(const Request&, const Access&)) {
  service.Add<Request>([&links, handler](const Request& request,
                                         const rpc::Call& call) -> absl::StatusOr<Response> {
    absl::StatusOr<Response> response = handler(request, {links, BudgetOf(call)});
    const absl::Status& status = response.status();
    if (!absl::IsUnavailable(status)) return response;
    // It is the broker that fails, and a quick retry would only add to its load.
    return rpc::WithRetryAfter(status, rpc::RetryAfterOf(status).value_or(absl::ZeroDuration()));
  });
}

int Main(int argc, const char* const* argv) {
  Links links;
  rpc::Service service(v1::Identities::service_full_name());
  AddBrokerCall(service, links, CheckBroker);
  AddBrokerCall(service, links, ReadAndPlan);
  AddBrokerCall(service, links, EnsureVhosts);
  AddBrokerCall(service, links, EnsureUsers);
  AddBrokerCall(service, links, RemoveUsers);
  AddBrokerCall(service, links, ListConnections);
  service.Add(FindHolders);
  return rpc::Main(argc, argv,
                   {.name = "lockstep-amqp",
                    .description = "Issues, repairs and retires RabbitMQ users.",
                    .default_listen = "127.0.0.1:7702"},
                   service);
}

}  // namespace
}  // namespace lockstep::amqp

int main(int argc, char** argv) { return lockstep::amqp::Main(argc, argv); }
