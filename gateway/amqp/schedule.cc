#include "gateway/amqp/schedule.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "lib/rpc/convert.h"

namespace lockstep::gateway::identities {
namespace {

// How often the broker is asked whether a retiring user is still unconnected.
constexpr absl::Duration kSamplePeriod = absl::Milliseconds(400);

// Whether this pass changed what the user publishes, or made it Ready again.
bool HasAdvanced(const Item& item) {
  return item.error.ok() && !item.plan.has_error() && item.plan.has_ensure() &&
         (!item.user->ready || !item.IsPublished() || item.plan.rights_changed());
}

}  // namespace

void Schedule(Item& item) {
  bool backs_off = !item.error.ok() || item.plan.error().code() == grpc::StatusCode::UNAVAILABLE;
  const auto wake_in = [&](absl::Duration delay) {
    if (item.error.ok()) item.again = std::min(item.again, delay);
  };
  if (item.plan.has_review_at()) {
    // The service's clock may be behind ours.
    wake_in(std::max(kSamplePeriod, rpc::FromProto(item.plan.review_at()) - absl::Now()));
  }
  if (HasAdvanced(item) && (!item.leaving.empty() || !item.secrets.copies.empty())) {
    wake_in(absl::ZeroDuration());
  }
  for (const Leaving& leaving : item.leaving) {
    if (leaving.gone) continue;
    if (!leaving.holders.empty() && leaving.problem.ok()) {
      // Templates are looked at again with each check. A pod that goes is an event, unless its
      // Secret is not there, or is not ours, and so does not say whose it was.
      const auto is_lost = [&](const std::string& name) {
        return item.secrets.Find(name) == nullptr;
      };
      backs_off = backs_off || std::ranges::any_of(leaving.plan.secret_names(), is_lost) ||
                  !leaving.plan.password_sources().empty();
      continue;
    }
    if (leaving.problem.ok() && leaving.plan.has_idle_since()) {
      v1::Progress& remembered = item.memory.progress;
      (*remembered.mutable_idle_since())[leaving.plan.id()] = leaving.plan.idle_since();
      if (leaving.plan.has_sampling()) {
        (*remembered.mutable_sampling())[leaving.plan.id()] = leaving.plan.sampling();
      }
    }
    if (!leaving.problem.ok() || !leaving.plan.connections().empty()) {
      backs_off = true;
    } else if (leaving.plan.has_idle_since()) {
      wake_in(kSamplePeriod);
    }
  }
  if (backs_off) item.next = Item::Next::kBackOff;
}

}  // namespace lockstep::gateway::identities
