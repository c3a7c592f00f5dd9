// A ManifestSet's calls to the naming service.
#pragma once

#include <algorithm>

#include "lib/apply/naming.h"
#include "lib/rpc/client.h"
#include "lockstep/naming/v1/naming.grpc.pb.h"

namespace lockstep::gateway::manifestset {

namespace v1 = naming::v1;

class RemoteNaming final : public apply::Naming {
 public:
  explicit RemoteNaming(rpc::Client<v1::Naming> client) : client_(std::move(client)) {}

  absl::StatusOr<v1::PrepareResponse> Call(const v1::PrepareRequest& request) const override {
    return client_.Call(&v1::Naming::Stub::Prepare, request);
  }
  absl::StatusOr<v1::NameVersionsResponse> Call(
      const v1::NameVersionsRequest& request) const override {
    return client_.Call(&v1::Naming::Stub::NameVersions, request);
  }
  absl::StatusOr<v1::DecideResponse> Call(const v1::DecideRequest& request) const override {
    return client_.Call(&v1::Naming::Stub::Decide, request);
  }
  absl::StatusOr<v1::CollectVersionsResponse> Call(
      const v1::CollectVersionsRequest& request) const override {
    return client_.Call(&v1::Naming::Stub::CollectVersions, request);
  }

  absl::StatusOr<v1::TallyContestsResponse> Call(const v1::TallyContestsRequest& request) const {
    // With no tally and no correction there is nothing to decide.
    const auto is_corrected = [](const auto& object) { return !object.corrected().empty(); };
    if (request.tally().empty() && std::ranges::none_of(request.objects(), is_corrected)) {
      return v1::TallyContestsResponse();
    }
    return client_.Call(&v1::Naming::Stub::TallyContests, request);
  }

 private:
  rpc::Client<v1::Naming> client_;
};

}  // namespace lockstep::gateway::manifestset
