#include "gateway/core/leadership.h"

#include <thread>

#include "lib/base/log.h"
#include "lib/base/status.h"
#include "lib/base/time.h"
#include "lib/process/metrics.h"

namespace lockstep::gateway {
namespace {
const metrics::Gauge kLeader("lockstep_leader", "1 on the gateway that holds the lease.");
}  // namespace

absl::Status RunAsLeader(kube::Elector& elector, std::stop_token shutdown,
                         absl::FunctionRef<absl::Status(std::stop_token)> work) {
  kLeader.Set({}, 0);
  log::Info("waiting for the lease");
  if (!elector.Acquire(shutdown)) return absl::OkStatus();
  log::Info("leading");
  kLeader.Set({}, 1);

  std::stop_source term;
  absl::Status worked;
  absl::Status held;
  {
    const std::stop_callback on_shutdown(shutdown, [&] { term.request_stop(); });
    const std::jthread renewer([&](std::stop_token stop) {
      held = elector.Hold(stop);
      term.request_stop();
    });
    const std::jthread watchdog([&](std::stop_token stop) {
      while (elector.Remaining() > absl::ZeroDuration() && SleepFor(elector.Remaining(), stop)) {
      }
      term.request_stop();
    });
    worked = work(term.get_token());
  }
  kLeader.Set({}, 0);
  RETURN_IF_ERROR(WithContext(held, "lost the lease"));
  if (!elector.Leading()) return absl::DeadlineExceededError("lost the lease: not renewed in time");
  worked.Update(WithContext(elector.Release(), "releasing the lease"));
  return worked;
}

}  // namespace lockstep::gateway
