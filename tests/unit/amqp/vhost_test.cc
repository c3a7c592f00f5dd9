#include "services/amqp/vhost.h"

#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "tests/unit/amqp/proto_text.h"

namespace lockstep::amqp {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

std::vector<std::string> Requests(std::string_view settings, const VhostState* actual) {
  std::vector<std::string> requests;
  for (const Write& write : WritesToMatch(Parse<v1::VhostSettings>(settings), actual)) {
    requests.push_back(absl::StrCat(write.path, " ", DumpJson(write.body)));
  }
  return requests;
}

TEST(Vhost, AMissingOneIsCreatedWithItsTypeAndThenLimited) {
  EXPECT_THAT(Requests("name: 'a/b' default_queue_type: 'quorum' max_connections: 0", nullptr),
              ElementsAre(R"(vhosts/a%2Fb {"default_queue_type":"quorum"})",
                          R"(vhost-limits/a%2Fb/max-connections {"value":0})"));
}

TEST(Vhost, AnUnsetTypeIsLeftAloneAndAnUnsetLimitIsRemoved) {
  const VhostState actual{.default_queue_type = "quorum", .limits = {{"max-queues", 5}}};
  EXPECT_THAT(Requests("name: 'a' max_queues: 5", &actual), IsEmpty());
  EXPECT_THAT(Requests("name: 'a'", &actual), ElementsAre("vhost-limits/a/max-queues null"));
}

TEST(Vhost, BadSettingsAreNamed) {
  const auto reason = [](std::string_view settings) {
    return ReasonOf(ValidateVhostSettings(Parse<v1::VhostSettings>(settings)));
  };
  EXPECT_EQ(reason("name: '..'"), "InvalidVhost");
  EXPECT_EQ(reason("name: 'a' default_queue_type: 'Quorum'"), "InvalidVhost");
  EXPECT_EQ(reason("name: 'a' max_queues: -1"), "InvalidLimit");
}

TEST(Vhost, DefaultQueueTypesBeginWithVersion3Point11) {
  for (const char* version : {"3.9.29", "3.10.8"}) EXPECT_FALSE(HasDefaultQueueTypes(version));
  for (const char* version : {"3.11.0", "4.2.5", ""}) EXPECT_TRUE(HasDefaultQueueTypes(version));
}

}  // namespace
}  // namespace lockstep::amqp
