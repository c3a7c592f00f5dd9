#include "lib/rpc/load.h"

#include <gmock/gmock.h>

#include <future>

#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "lib/base/status.h"
#include "lib/rpc/weight.h"
#include "lockstep/amqp/v1/identities.pb.h"

namespace lockstep::rpc {
namespace {

using amqp::v1::PlanCredentialsRequest;

absl::StatusOr<size_t> Weigh(const std::string& bytes, int chunk = -1) {
  google::protobuf::io::ArrayInputStream stream(bytes.data(), static_cast<int>(bytes.size()),
                                                chunk);
  return WeightOfMessage(*PlanCredentialsRequest::descriptor(), stream);
}

TEST(Weight, IsNoLessThanTheParsedMessageTakes) {
  PlanCredentialsRequest empty_items;
  PlanCredentialsRequest small_entries;
  PlanCredentialsRequest unknown_numbers;
  auto& data = *small_entries.add_identities()->add_credentials()->mutable_data();
  for (int i = 0; i < 1000; ++i) {
    empty_items.add_identities();
    data[std::to_string(i)] = "";
    unknown_numbers.GetReflection()->MutableUnknownFields(&unknown_numbers)->AddVarint(99, 1);
  }
  for (const auto* request : {&empty_items, &small_entries, &unknown_numbers}) {
    const std::string bytes = request->SerializeAsString();
    EXPECT_GE(Weigh(bytes).value(), request->SpaceUsedLong() * 9 / 10);
    EXPECT_EQ(Weigh(bytes, /*chunk=*/1).value(), Weigh(bytes).value());
  }
}

TEST(Weight, CountsTheJsonInsideStrings) {
  PlanCredentialsRequest plain;
  plain.set_installation("abcdefgh");
  PlanCredentialsRequest json;
  json.set_installation("[{},1,2]");
  EXPECT_EQ(*Weigh(json.SerializeAsString(), /*chunk=*/3) - *Weigh(plain.SerializeAsString()), 400);
}

TEST(Weight, RefusesTruncatedStringsAndGroups) {
  EXPECT_TRUE(absl::IsInvalidArgument(Weigh("\x12\x05xy").status()));
  EXPECT_TRUE(absl::IsInvalidArgument(Weigh("\x7b\x7c").status()));
}

std::string ReasonInAnotherCall(size_t bytes) {
  const auto call = [=] {
    const CallLoad load;
    return ReasonOf(Hold(bytes));
  };
  return std::async(std::launch::async, call).get();
}

TEST(Load, CallsShareTheLimitAndGiveItBack) {
  {
    const CallLoad load;
    EXPECT_TRUE(Hold(kMaxHeldBytes - 1).ok());
    EXPECT_EQ(ReasonInAnotherCall(1), "");
    EXPECT_EQ(ReasonInAnotherCall(2), kOverloaded);
  }
  EXPECT_EQ(ReasonInAnotherCall(kMaxHeldBytes), "");
  EXPECT_EQ(ReasonInAnotherCall(kMaxHeldBytes + 1), kCallTooLarge);
}

TEST(Load, ARefusalLastsForTheCall) {
  EXPECT_TRUE(Hold(2 * kMaxHeldBytes).ok());
  const CallLoad load;
  EXPECT_FALSE(Hold(2 * kMaxHeldBytes).ok());
  EXPECT_FALSE(Hold(0).ok());
  EXPECT_EQ(ReasonOf(load.refusal()), kCallTooLarge);
}

}  // namespace
}  // namespace lockstep::rpc
