// What the client makes of the API server's bytes.

#include <gmock/gmock.h>

#include "lib/kube/client.h"
#include "lib/kube/error.h"
#include "lib/kube/watch.h"
#include "tests/support/status.h"
#include "tests/support/yaml.h"

namespace lockstep::kube {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr std::string_view kStream =
    R"({"type":"ADDED","object":{"metadata":{"resourceVersion":"1"}}})"
    "\n"
    R"({"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"2"}}})"
    "\r\n\n"
    R"({"type":"DELETED","object":{"metadata":{"resourceVersion":"3"}}})"
    "\n"
    R"({"type":"ADDED","object":{"metadata":{"resourceVersion":"4"}}})";

TEST(WatchDecoder, AnyChunkingGivesTheSameEventsAndNeverTheCutOffTail) {
  for (size_t size = 1; size <= kStream.size(); ++size) {
    WatchDecoder decoder;
    std::vector<std::string> versions;
    for (size_t at = 0; at < kStream.size(); at += size) {
      ASSERT_OK(decoder.Feed(kStream.substr(at, size), [&](const WatchEvent& event) {
        versions.push_back(StringAt(event.object, "metadata", "resourceVersion"));
      }));
    }
    EXPECT_THAT(versions, ElementsAre("1", "2", "3")) << size;
  }
}

TEST(WatchDecoder, AnErrorEventIsAStatusAndNotAnObject) {
  EXPECT_THAT(
      WatchDecoder().Feed("{\"type\":\"ERROR\",\"object\":{\"kind\":\"Status\",\"code\":410}}\n",
                          [](const WatchEvent&) { ADD_FAILURE(); }),
      HasReason(kExpired));
}

TEST(WatchDecoder, AnEndlessLineIsRefused) {
  EXPECT_FALSE(
      WatchDecoder()
          .Feed(std::string(WatchDecoder::kMaxEventBytes + 1, 'x'), [](const WatchEvent&) {})
          .ok());
}

TEST(DecodeError, TellsLookAlikesApart) {
  const std::tuple<int, const char*, const char*> cases[] = {
      {404, "{kind: Status, reason: NotFound, details: {name: a}}", kNotFound},
      {404, "{kind: Status, reason: NotFound, details: {}}", kUnknownResource},
      {404, "{reason: NotFound, details: {name: a}}", kUnknownResource},
      {409, "{kind: Status, reason: AlreadyExists}", kAlreadyExists},
      {409, "{kind: Status, reason: Conflict}", kConflict},
      {504, "{kind: Status, message: 'Timeout: Too large resource version: 9'}", kExpired},
      {403, "{kind: Status, details: {causes: [{reason: NamespaceTerminating}]}}",
       kNamespaceTerminating},
      {500, "{kind: Status, message: 'failed to create typed patch object: .x'}", kInvalid},
  };
  for (const auto& [code, body, reason] : cases) {
    EXPECT_THAT(DecodeError(code, Yaml(body), false), HasReason(reason)) << body;
  }
}

TEST(DecodeError, QuotesNeitherASecretNorAProxysPage) {
  const Json body = Yaml(R"({kind: Status, reason: Invalid, message: marker,
      details: {causes: [{field: data, reason: FieldValueForbidden, message: marker}]}})");
  const absl::Status status = DecodeError(422, body, /*confidential=*/true);
  EXPECT_THAT(status.ToString(), AllOf(HasSubstr("data"), Not(HasSubstr("marker"))));
  EXPECT_EQ(ApiErrorOf(status).value().causes.at(0).field, "data");
  EXPECT_THAT(DecodeError(502, Yaml("{message: marker}"), false).ToString(),
              Not(HasSubstr("marker")));
}

TEST(DecodeError, NamesWhatIsMissingEvenForASecret) {
  const Json body = Yaml("{kind: Status, reason: NotFound, details: {kind: namespaces, name: a}}");
  EXPECT_THAT(DecodeError(404, body, /*confidential=*/true).message(), HasSubstr("namespaces/a"));
}

TEST(PathOf, ANameStaysOneSegment) {
  EXPECT_THAT(PathOf(kJobs, {"ns", "a b?c"}),
              IsOkAndHolds("/apis/batch/v1/namespaces/ns/jobs/a%20b%3Fc"));
  for (const char* name : {"..", ".", "a/b", "a%2Fb"}) {
    EXPECT_FALSE(PathOf(kPods, {"ns", name}).ok()) << name;
  }
}

}  // namespace
}  // namespace lockstep::kube
