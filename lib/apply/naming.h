#pragma once

#include "absl/status/statusor.h"
#include "lockstep/naming/v1/naming.pb.h"

namespace lockstep::apply {

namespace v1 = naming::v1;

// The naming service, which makes every decision: embedded in the CLI, and remote for the gateway.
// Implementations are thread-safe.
class Naming {
 public:
  virtual ~Naming() = default;

  virtual absl::StatusOr<v1::PrepareResponse> Call(const v1::PrepareRequest&) const = 0;
  virtual absl::StatusOr<v1::NameVersionsResponse> Call(const v1::NameVersionsRequest&) const = 0;
  virtual absl::StatusOr<v1::DecideResponse> Call(const v1::DecideRequest&) const = 0;
  virtual absl::StatusOr<v1::CollectVersionsResponse> Call(
      const v1::CollectVersionsRequest&) const = 0;
};

}  // namespace lockstep::apply
