// What both ends of a call agree on.
#pragma once

namespace lockstep::rpc {

inline constexpr const char* kRequestIdKey = "x-request-id";
inline constexpr const char* kReasonKey = "lockstep-reason";
inline constexpr const char* kRetryAfterKey = "lockstep-retry-after-ms";
inline constexpr int kMaxMessageBytes = 64 << 20;

}  // namespace lockstep::rpc
