#include "services/amqp/handshake.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/status.h"

namespace lockstep::amqp {
namespace {

using namespace std::string_literals;
using ::testing::HasSubstr;
using ::testing::Not;

// A frame of the connection class, with fewer than 250 bytes of arguments.
std::string Method(char id, const std::string& arguments) {
  return "\1\0\0\0\0\0"s + static_cast<char>(arguments.size() + 4) + "\0\x0A\0"s + id + arguments +
         "\xCE";
}

std::string Start(const std::string& mechanisms) {
  return Method(10, "\0\x09\0\0\0\0\0\0\0"s + static_cast<char>(mechanisms.size()) + mechanisms);
}

std::string Close(int code, const std::string& text) {
  return Method(50, std::string{static_cast<char>(code >> 8), static_cast<char>(code),
                                static_cast<char>(text.size())} +
                        text + "\0\0\0\0"s);
}

const std::string kStart = Start("AMQPLAIN PLAIN");
const std::string kTune = Method(30, "\x07\xFF\0\2\0\0\0\x3C"s);
const std::string kHeartbeat = "\x08\0\0\0\0\0\0\xCE"s;
const std::string kOpened = kStart + kTune + kHeartbeat + Method(41, "\0"s);

Handshake NewHandshake() { return Handshake({"me", Secret("pw"), "/v"}); }

TEST(Handshake, SaysTheSameHoweverTheBytesAreSplit) {
  const std::string whole = NewHandshake().Receive(kOpened);
  EXPECT_THAT(whole, HasSubstr("\0me\0pw"s));
  EXPECT_THAT(whole, HasSubstr(Method(40, "\2/v\0\0"s)));
  for (size_t size = 1; size < kOpened.size(); ++size) {
    Handshake handshake = NewHandshake();
    std::string sent;
    for (size_t at = 0; at < kOpened.size(); at += size) {
      EXPECT_FALSE(handshake.open());
      sent += handshake.Receive(kOpened.substr(at, size));
    }
    ASSERT_TRUE(handshake.open());
    EXPECT_EQ(sent, whole);
    EXPECT_EQ(handshake.Close(), Close(200, ""));
    handshake.Receive(Method(51, ""));
    EXPECT_TRUE(handshake.finished());
    EXPECT_OK(handshake.Outcome());
  }
}

TEST(Handshake, ProvesNothingBeforeTheVhostIsOpen) {
  for (size_t size = 0; size <= kOpened.size(); ++size) {
    Handshake handshake = NewHandshake();
    handshake.Receive(kOpened.substr(0, size));
    EXPECT_THAT(handshake.Outcome(), HasReason(size == kOpened.size() ? "" : "ConnectionLost"));
  }
}

TEST(Handshake, NamesEachRefusalWithoutQuotingThePeer) {
  for (const auto& [bytes, reason] : std::vector<std::pair<std::string, std::string>>{
           {kStart + Close(403, "marker"), "LoginRefused"},
           {Start("AMQPLAIN marker"), "LoginRefused"},
           {kStart + kTune + Close(530, "marker"), "VhostRefused"},
           {kStart + kTune + Close(530, "user connection limit (1) marker"), ""},
           {kStart + kTune + Close(541, "marker"), "BrokerError"},
           {"HTTP/1.1 400 marker", "NotAMQP"},
           {"\x15\x03\x03\0\2\2\x0A"s, "NotAMQP"},
           {Method(41, "\0"s), "NotAMQP"},
           {Method(10, "\0\x09\xFF\xFF\xFF\xFF"s), "NotAMQP"},
           {"\1\0\0\x7F\xFF\xFF\xFF"s, "NotAMQP"},
           {"\1\0\0\0\0\0\0?"s, "NotAMQP"}}) {
    Handshake handshake = NewHandshake();
    handshake.Receive(bytes);
    EXPECT_TRUE(handshake.finished()) << reason;
    EXPECT_THAT(handshake.Outcome(), HasReason(reason));
    EXPECT_THAT(std::string(handshake.Outcome().message()), Not(HasSubstr("marker")));
  }
}

}  // namespace
}  // namespace lockstep::amqp
