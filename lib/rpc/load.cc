#include "lib/rpc/load.h"

#include <atomic>
#include <optional>

#include "lib/base/status.h"

namespace lockstep::rpc {
namespace {

std::atomic<size_t> held_by_all = 0;
// Empty outside a call.
thread_local std::optional<size_t> held_by_this_call;

}  // namespace

absl::Status Hold(size_t bytes) {
  if (!held_by_this_call.has_value()) return absl::OkStatus();
  size_t held = held_by_all;
  while (held + bytes <= kMaxHeldBytes) {
    if (!held_by_all.compare_exchange_weak(held, held + bytes)) continue;
    *held_by_this_call += bytes;
    return absl::OkStatus();
  }
  return WithReason(absl::ResourceExhaustedError("the running calls hold too much; try again"),
                    kOverloaded);
}

CallLoad::CallLoad() { held_by_this_call = 0; }

CallLoad::~CallLoad() {
  held_by_all -= held_by_this_call.value_or(0);
  held_by_this_call.reset();
}

}  // namespace lockstep::rpc
