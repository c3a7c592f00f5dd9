// Hashes, validation, the content of a credential, and the writes that make an account match.
#include "services/amqp/account.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "services/amqp/credential.h"
#include "services/amqp/validate.h"
#include "services/amqp/writes.h"
#include "tests/support/status.h"
#include "tests/unit/amqp/proto_text.h"

namespace lockstep::amqp {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr const char* kSha512 =
    "kI3GChuNuIYf8lRbCCxZjgjKwsY19ns6+uFO0zcXRBGA/XGJPYD8OWMy7EB8TaOmAzjP2azv84GbINYwX2cDWb4DHnc=";

TEST(PasswordHash, MatchesEachOfRabbitMqsAlgorithms) {
  const PasswordHash sha256 = PasswordHash::Of("test12", "\x90\x8D\xC6\x0A");
  EXPECT_EQ(sha256.encoded, "kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR");
  for (const PasswordHash& hash :
       {sha256, PasswordHash{kSha512, "rabbit_password_hashing_sha512"},
        PasswordHash{"kI3GChNpte2FApYFXScl+0dIluk=", "rabbit_password_hashing_md5"}}) {
    EXPECT_TRUE(hash.Matches("test12")) << hash.algorithm;
    EXPECT_FALSE(hash.Matches("test13")) << hash.algorithm;
  }
  for (const PasswordHash& unusable :
       {PasswordHash{sha256.encoded, "SHA256"}, PasswordHash{kSha512, sha256.algorithm},
        PasswordHash{"kI3GCg==", "unknown"}, PasswordHash{}}) {
    EXPECT_FALSE(unusable.Matches("test12")) << unusable.encoded;
  }
}

TEST(Validate, RefusesNamesThatNoUrlCanAddress) {
  for (const std::string& name :
       {std::string(), std::string("."), std::string(".."), std::string("bulk-delete"),
        std::string("without-permissions"), std::string("a\0b", 3), std::string("\xFF"),
        std::string(1001, 'x')}) {
    EXPECT_THAT(ValidateUsername(name), HasReason("InvalidUsername")) << name;
  }
  EXPECT_OK(ValidateUsername("a/b c%é:@..."));
  EXPECT_OK(ValidateUsername(std::string(1000, 'x')));
}

TEST(Validate, RefusesRightsThatTheBrokerWouldRefuseOrGarble) {
  for (const auto& [text, reason] : std::vector<std::pair<std::string, std::string>>{
           {R"(vhosts {name: ".."})", "InvalidVhost"},
           {R"(vhosts {name: "a"} vhosts {name: "a"})", "InvalidVhost"},
           {"vhosts {name: '" + std::string(256, 'v') + "'}", "InvalidVhost"},
           {R"(vhosts {name: "a" permissions {configure: "[a"}})", "InvalidPermissions"},
           {R"(vhosts {name: "a" topic_permissions {exchange: ""}})", "InvalidPermissions"},
           {R"(vhosts {name: "a" topic_permissions {exchange: "e" read: "+"}})",
            "InvalidPermissions"},
           {R"(tags: "a,administrator")", "InvalidTag"},
           {R"(tags: "a administrator")", "InvalidTag"},
           {R"(tags: "lockstep:owner:x")", "InvalidTag"},
           {R"(tags: "protected")", "InvalidTag"},
           {"max_channels: -1", "InvalidLimit"},
           {R"(vhosts {name: "a" permissions {read: "(?<!x)^{username}-\\d+$"}})", ""}}) {
    EXPECT_THAT(ResolveRights(Parse<v1::Rights>(text)), HasReason(reason)) << text;
  }
}

TEST(Validate, TakesAUrlWithAPrefixAndNeverQuotesABadOne) {
  const auto api = [](const char* url) {
    v1::Management management;
    management.set_url(url);
    return ApiUrl(management);
  };
  EXPECT_THAT(api("https://mq:15671"), IsOkAndHolds("https://mq:15671/api/"));
  EXPECT_THAT(api("http://[::1]/a/b//"), IsOkAndHolds("http://[::1]/a/b/api/"));
  for (const char* url :
       {"hunter2:15672", "ftp://hunter2", "http://me:hunter2@mq", "http:///hunter2",
        "http://mq/?hunter2", "http://mq/#hunter2", "http://mq/ hunter2"}) {
    EXPECT_THAT(api(url), StatusIs(absl::StatusCode::kInvalidArgument, Not(HasSubstr("hunter2"))));
  }
}

TEST(Validate, RefusesHostsThatWouldChangeAUrlsMeaning) {
  for (const char* host : {"mq", ":5672", "mq:0", "a,b:5672", "me@mq:5672", "mq/x:5672"}) {
    v1::Listeners listeners;
    listeners.add_hosts(host);
    EXPECT_THAT(ParseHosts(listeners), HasReason("InvalidAddress")) << host;
  }
}

TEST(Credential, HasPinnedKeysAndEncodesEachPartOnce) {
  const Addresses addresses{.hosts = {{"::1", 5671}, {"mq", 5673}}, .tls = true, .ca_pem = "PEM"};
  EXPECT_EQ(
      RenderCredential(addresses, "a@b", "p:,/%", "v /"),
      (CredentialData{{"type", "rabbitmq"},
                      {"provider", "lockstep"},
                      {"username", "a@b"},
                      {"password", "p:,/%"},
                      {"host", "::1"},
                      {"port", "5671"},
                      {"vhost", "v /"},
                      {"ca.crt", "PEM"},
                      {"uri", "amqps://a%40b:p%3A%2C%2F%25@[::1]:5671/v%20%2F"},
                      {"transport_url",
                       "rabbit://a%40b:p%3A%2C%2F%25@[::1]:5671,a%40b:p%3A%2C%2F%25@mq:5673/v%20%2F"
                       "?ssl=true"}}));
}

class WritesTest : public ::testing::Test {
 protected:
  std::vector<std::string> Requests(const Account* actual) const {
    std::vector<std::string> requests;
    for (const Write& write : WritesToMatch(user_, actual, "salt")) {
      requests.push_back((write.body.is_null() ? "DELETE " : "PUT ") + write.path);
    }
    return requests;
  }

  const v1::User user_ = Parse<v1::User>(R"(
      owner {installation: "i" name: "n"} username: "a/b" password: "test12"
      rights {
        vhosts {name: "/" permissions {read: "r"} topic_permissions {exchange: "e" write: "w"}}
        max_channels: 0
      })");
  Account matching_{.password = PasswordHash{kSha512, "rabbit_password_hashing_sha512"},
                    .tags = {OwnerTag(user_.owner())},
                    .limits = {{"max-channels", 0}},
                    .permissions = {{"/", {"", "", "r"}}},
                    .topics = {{{"/", "e"}, {"", "w", ""}}}};
};

TEST_F(WritesTest, AMatchNeedsNoneAndANewUserBringsItsPermissionsAlong) {
  EXPECT_THAT(Requests(&matching_), IsEmpty());
  EXPECT_THAT(Requests(nullptr), ElementsAre("PUT users/a%2Fb", "PUT topic-permissions/%2F/a%2Fb"));
}

TEST_F(WritesTest, AChangeOfTagsSendsTheBrokersOwnHashBack) {
  matching_.tags.insert("extra");
  for (const Write& write : {WritesToMatch(user_, &matching_, "salt").at(0),
                             WriteToRelease("a/b", matching_, user_.owner()).value(),
                             WriteToOwn("a/b", matching_, user_.owner()).value()}) {
    EXPECT_EQ(StringAt(write.body, "password_hash"), kSha512);
    EXPECT_EQ(StringAt(write.body, "hashing_algorithm"), "rabbit_password_hashing_sha512");
    EXPECT_EQ(write.precondition, Write::Precondition::kPresent);
  }
}

TEST_F(WritesTest, AHashThatTheBrokerHidIsNeverWrittenBackAsAnEmptyOne) {
  matching_.password.reset();
  EXPECT_THAT(Requests(&matching_), IsEmpty());
  EXPECT_THAT(WriteToRelease("a/b", matching_, user_.owner()), HasReason("PasswordHidden"));
  EXPECT_THAT(WriteToOwn("a/b", matching_, user_.owner()), HasReason("PasswordHidden"));
  matching_.tags.insert("extra");
  EXPECT_EQ(StringAt(WritesToMatch(user_, &matching_, "salt").at(0).body, "password_hash"),
            PasswordHash::Of("test12", "salt").encoded);
}

TEST_F(WritesTest, GrantsBeforeItTakesAwayAndNeverLeavesATopicOpen) {
  matching_.permissions = {{"old", {}}};
  matching_.topics = {{{"old", "e"}, {}}};
  matching_.limits = {{"max-connections", 1}};
  EXPECT_THAT(
      Requests(&matching_),
      ElementsAre("PUT topic-permissions/%2F/a%2Fb", "PUT permissions/%2F/a%2Fb",
                  "PUT user-limits/a%2Fb/max-channels", "DELETE user-limits/a%2Fb/max-connections",
                  "DELETE permissions/old/a%2Fb", "DELETE topic-permissions/old/a%2Fb/e"));
}

TEST_F(WritesTest, AnExchangeNamedLikeAPathStepIsNotPutInAPath) {
  matching_.topics[{"/", ".."}] = {};
  EXPECT_THAT(Requests(&matching_),
              ElementsAre("DELETE topic-permissions/%2F/a%2Fb", "PUT topic-permissions/%2F/a%2Fb"));
}

}  // namespace
}  // namespace lockstep::amqp
