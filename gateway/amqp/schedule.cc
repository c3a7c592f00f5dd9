#include "gateway/amqp/schedule.h"

#include <algorithm>

#include "lib/rpc/convert.h"

namespace lockstep::gateway::identities {
namespace {

// How often the broker is asked whether a retiring user is still unconnected.
constexpr absl::Duration kSamplePeriod = absl::Milliseconds(400);

// Whether this reconcile changed what the user publishes, or made it Ready again.
bool HasAdvanced(const UserWork& work) {
  return work.error.ok() && !work.plan.has_error() && work.plan.has_current() &&
         work.plan.has_ensure() &&
         (!work.user->ready || !work.IsPublished() || work.plan.rights_changed());
}

}  // namespace

void Schedule(UserWork& work, absl::Time now) {
  bool backs_off = !work.error.ok() || work.plan.error().code() == grpc::StatusCode::UNAVAILABLE;
  const auto wake_in = [&](absl::Duration delay) {
    if (work.error.ok()) work.again = std::min(work.again, delay);
  };
  if (work.plan.has_review_at()) {
    // The service's clock may be behind ours.
    wake_in(std::max(kSamplePeriod, rpc::FromProto(work.plan.review_at()) - now));
  }
  if (HasAdvanced(work) && (!work.leaving.empty() || !work.secrets.copies.empty())) {
    wake_in(absl::ZeroDuration());
  }
  for (const Leaving& leaving : work.leaving) {
    if (leaving.gone) continue;
    if (!leaving.holders.empty() && leaving.problem.ok()) {
      // Templates are looked at again with each check. A pod that goes is an event, unless its
      // Secret is not there, or is not ours, and so does not say whose it was.
      const auto is_lost = [&](const std::string& name) {
        return work.secrets.Find(name) == nullptr;
      };
      backs_off = backs_off || std::ranges::any_of(leaving.plan.secret_names(), is_lost) ||
                  !leaving.plan.password_sources().empty();
      continue;
    }
    if (leaving.problem.ok() && leaving.plan.has_idle_since()) {
      v1::Progress& remembered = work.memory.progress;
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
  if (backs_off) work.next = UserWork::Next::kBackOff;
}

}  // namespace lockstep::gateway::identities
