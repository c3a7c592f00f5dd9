// EnsureVhosts: creating vhosts, and keeping their settings.

#include "absl/container/flat_hash_set.h"
#include "lib/base/log.h"
#include "lib/base/parallel.h"
#include "lib/rpc/convert.h"
#include "services/amqp/calls.h"
#include "services/amqp/reasons.h"
#include "services/amqp/validate.h"
#include "services/amqp/vhost.h"

namespace lockstep::amqp {
namespace {

absl::Status Ensure(Management& broker, v1::VhostSettings settings, const Vhosts& vhosts,
                    bool has_queue_types, v1::EnsureVhostsResponse::Result& result) {
  RETURN_IF_ERROR(ValidateVhostSettings(settings));
  if (!has_queue_types && !settings.default_queue_type().empty()) {
    result.set_lacks_default_queue_type(settings.default_queue_type() != "classic");
    settings.clear_default_queue_type();
  }
  const auto found = vhosts.find(settings.name());
  const VhostState* actual = found == vhosts.end() ? nullptr : &found->second;
  for (const Write& write : WritesToMatch(settings, actual)) {
    RETURN_IF_ERROR(broker.Apply(write));
    log::Info("wrote vhost", {{"change", write.what}});
    result.add_changes(write.what);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::EnsureVhostsResponse> EnsureVhosts(const v1::EnsureVhostsRequest& request,
                                                      const Access& access) {
  const auto& wanted = request.broker().vhosts();
  RETURN_IF_ERROR(CheckBatchSize(wanted.size()));
  v1::EnsureVhostsResponse response;
  absl::flat_hash_set<std::string_view> names;
  for (const v1::VhostSettings& settings : wanted) {
    response.add_results();
    if (names.insert(settings.name()).second) continue;
    return Invalid(kInvalidRequest, "vhost ", Quoted(settings.name()), " is listed twice");
  }
  ASSIGN_OR_RETURN(const auto broker, Management::Open(request.broker().management(), access));
  ASSIGN_OR_RETURN(const std::string version, broker->Version());
  ASSIGN_OR_RETURN(const Vhosts vhosts, broker->ReadVhosts());
  ParallelFor(wanted.size(), kBrokerConcurrency, [&](size_t n) {
    const int i = static_cast<int>(n);
    v1::EnsureVhostsResponse::Result& result = *response.mutable_results(i);
    const absl::Status status =
        Ensure(*broker, wanted[i], vhosts, HasDefaultQueueTypes(version), result);
    if (!status.ok()) *result.mutable_error() = rpc::ToProto(status);
  });
  return response;
}

}  // namespace lockstep::amqp
