// lockstep-naming: renders config, names immutable versions and decides how objects change.

#include "lib/rpc/server.h"
#include "lockstep/naming/v1/naming.grpc.pb.h"
#include "services/naming/naming.h"

namespace lockstep::naming {
namespace {

int Main(int argc, const char* const* argv) {
  rpc::Service service(v1::Naming::service_full_name());
  service.Add<v1::RenderRequest>(
      [](const auto& request, const rpc::Call& call) { return Render(request, call.deadline); });
  service.Add(NameVersions);
  service.Add(CollectVersions);
  service.Add(Prepare);
  service.Add(Decide);
  service.Add(TallyContests);
  return rpc::Main(
      argc, argv,
      {.name = "lockstep-naming",
       .description = "Renders config, names immutable versions and decides how objects change.",
       .default_listen = "127.0.0.1:7701"},
      service);
}

}  // namespace
}  // namespace lockstep::naming

int main(int argc, char** argv) { return lockstep::naming::Main(argc, argv); }
