// Between protos and our own types.
#pragma once

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "google/protobuf/duration.pb.h"
#include "google/protobuf/timestamp.pb.h"
#include "lockstep/common/v1/error.pb.h"

namespace lockstep::rpc {

common::v1::Error ToProto(const absl::Status& status);
google::protobuf::Timestamp ToProto(absl::Time time);
google::protobuf::Duration ToProto(absl::Duration duration);

// An unset error is OK, an unset timestamp is the Unix epoch, and an unset duration is zero.
absl::Status FromProto(const common::v1::Error& error);
absl::Time FromProto(const google::protobuf::Timestamp& time);
absl::Duration FromProto(const google::protobuf::Duration& duration);

}  // namespace lockstep::rpc
