// Matchers for Status and StatusOr. Abseil's own are not in its conda-forge build.
#pragma once

#include <gmock/gmock.h>

#include <string>
#include <utility>

#include "lib/base/status.h"

namespace lockstep {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

MATCHER_P(IsOkAndHolds, value, "") {
  if (!arg.ok()) *result_listener << arg.status();
  return arg.ok() && ::testing::ExplainMatchResult(value, *arg, result_listener);
}

MATCHER_P2(StatusIs, code, message, "") {
  const absl::Status& status = StatusOf(arg);
  *result_listener << status;
  return status.code() == code && ::testing::Value(std::string(status.message()), message);
}

inline auto StatusIs(absl::StatusCode code) { return StatusIs(code, ::testing::_); }

MATCHER_P(HasReason, reason, "") {
  *result_listener << StatusOf(arg);
  return ReasonOf(StatusOf(arg)) == reason;
}

}  // namespace lockstep

#define EXPECT_OK(result) EXPECT_EQ(::lockstep::StatusOf(result), absl::OkStatus())
#define ASSERT_OK(result) ASSERT_EQ(::lockstep::StatusOf(result), absl::OkStatus())

// NOLINTBEGIN(bugprone-macro-parentheses): `target` is a declaration.
#define ASSERT_OK_AND_ASSIGN(target, ...) \
  ASSERT_OK_AND_ASSIGN_VIA(GTEST_CONCAT_TOKEN_(result_, __LINE__), target, __VA_ARGS__)
#define ASSERT_OK_AND_ASSIGN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);                        \
  ASSERT_OK(result);                                  \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
