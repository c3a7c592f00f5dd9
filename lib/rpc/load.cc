#include "lib/rpc/load.h"

#include <atomic>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"

namespace lockstep::rpc {
namespace {

std::atomic<size_t> held_by_all = 0;
// Null outside a call.
thread_local CallLoad* this_call = nullptr;

}  // namespace

absl::Status Hold(size_t bytes) {
  if (this_call == nullptr) return absl::OkStatus();
  if (this_call->refusal_.ok()) this_call->refusal_ = this_call->Add(bytes);
  return this_call->refusal_;
}

CallLoad::CallLoad() { this_call = this; }

CallLoad::~CallLoad() {
  held_by_all -= held_;
  this_call = nullptr;
}

absl::Status CallLoad::Add(size_t bytes) {
  if (held_ + bytes > kMaxHeldBytes) {
    return WithReason(
        absl::ResourceExhaustedError(absl::StrCat("the call needs more than ", kMaxHeldBytes >> 20,
                                                  " MiB of memory; send fewer or smaller items")),
        kCallTooLarge);
  }
  for (size_t all = held_by_all; all + bytes <= kMaxHeldBytes;) {
    if (!held_by_all.compare_exchange_weak(all, all + bytes)) continue;
    held_ += bytes;
    return absl::OkStatus();
  }
  return WithReason(absl::ResourceExhaustedError("the running calls hold too much; try again"),
                    kOverloaded);
}

}  // namespace lockstep::rpc
