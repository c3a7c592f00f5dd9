#include "lib/preview/version1.h"

#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "tests/support/yaml.h"

namespace lockstep::preview {
namespace {

Json MadeOn(int day) {
  return {{"metadata", {{"creationTimestamp", absl::StrCat("2027-01-0", day, "T00:00:00Z")}}}};
}

std::shared_ptr<const view::Config> IssuedOn(int day, const std::string& username) {
  Json secret = MadeOn(day);
  secret.merge_patch(
      Yaml("{kind: Secret, metadata: {annotations: {lockstep.dev/owner: AMQPUser/a}}}"));
  secret["data"] = view::EncodeData({{"username", username}, {"password", "of-" + username}});
  return std::make_shared<const view::Config>(secret);
}

TEST(Version1, APodHasTheCredentialThatItsConfigShowsOrElseTheLastBeforeIt) {
  const std::vector secrets = {IssuedOn(6, "third"), IssuedOn(2, "first"), IssuedOn(4, "second")};
  EXPECT_EQ(UsernameInUnmarkedPod(view::Pod(MadeOn(5)), "password = of-first", secrets), "first");
  EXPECT_EQ(UsernameInUnmarkedPod(view::Pod(MadeOn(5)), "encoded", secrets), "second");
  EXPECT_EQ(UsernameInUnmarkedPod(view::Pod(MadeOn(1)), "encoded", secrets), std::nullopt);
}

}  // namespace
}  // namespace lockstep::preview
