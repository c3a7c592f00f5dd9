#pragma once

#include "lib/apply/naming.h"
#include "services/naming/naming.h"

namespace lockstep::cli {

// The naming service's logic within the CLI, which therefore needs nothing in the cluster.
class EmbeddedNaming : public apply::Naming {
 public:
  absl::StatusOr<naming::v1::PrepareResponse> Call(
      const naming::v1::PrepareRequest& request) const override {
    return naming::Prepare(request);
  }
  absl::StatusOr<naming::v1::NameVersionsResponse> Call(
      const naming::v1::NameVersionsRequest& request) const override {
    return naming::NameVersions(request);
  }
  absl::StatusOr<naming::v1::DecideResponse> Call(
      const naming::v1::DecideRequest& request) const override {
    return naming::Decide(request);
  }
  absl::StatusOr<naming::v1::CollectVersionsResponse> Call(
      const naming::v1::CollectVersionsRequest& request) const override {
    return naming::CollectVersions(request);
  }
};

}  // namespace lockstep::cli
