// The calls of lockstep.naming.v1.Naming as plain functions, for the server and for the CLI.
// naming.proto is their contract. All are pure and thread-safe.
#pragma once

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "lockstep/naming/v1/naming.pb.h"

namespace lockstep::naming {

// Gives up with DEADLINE_EXCEEDED once the wall clock has passed `deadline`.
absl::StatusOr<v1::RenderResponse> Render(const v1::RenderRequest& request,
                                          absl::Time deadline = absl::InfiniteFuture());

absl::StatusOr<v1::NameVersionsResponse> NameVersions(const v1::NameVersionsRequest& request);

absl::StatusOr<v1::CollectVersionsResponse> CollectVersions(
    const v1::CollectVersionsRequest& request);

absl::StatusOr<v1::PrepareResponse> Prepare(const v1::PrepareRequest& request);

absl::StatusOr<v1::DecideResponse> Decide(const v1::DecideRequest& request);

absl::StatusOr<v1::TallyContestsResponse> TallyContests(const v1::TallyContestsRequest& request);

}  // namespace lockstep::naming
