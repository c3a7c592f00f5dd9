#include "lib/kube/error.h"

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "re2/re2.h"

namespace lockstep::kube {
namespace {

constexpr std::string_view kPayload = "lockstep.dev/api-error";
constexpr size_t kMaxMessageBytes = 2000;
const LazyRE2 kRefusedRight = {R"re(cannot ([a-z]+) resource "([a-z/]+)")re"};

bool HasCause(const Json& body, std::string_view type) {
  return std::ranges::any_of(At(body, "details", "causes"),
                             [&](const Json& cause) { return StringAt(cause, "reason") == type; });
}

// The server's reason, if it is a plain word.
std::string ServerReason(const Json& body) {
  const std::string& reason = StringAt(body, "reason");
  const bool plain = !reason.empty() && reason.size() <= 32 &&
                     std::ranges::all_of(reason, [](char c) { return absl::ascii_isalpha(c); });
  return plain ? reason : "APIServerError";
}

std::pair<absl::StatusCode, std::string> Classify(int http_status, const Json& body) {
  using enum absl::StatusCode;
  const std::string reason = ServerReason(body);
  const std::string& message = StringAt(body, "message");
  if (http_status == 410 || HasCause(body, "ResourceVersionTooLarge") ||
      absl::StrContains(message, "Too large resource version")) {
    return {kOutOfRange, kExpired};
  }
  switch (http_status) {
    case 400:
    case 413:
    case 422:
      return {kInvalidArgument, kInvalid};
    case 401:
      return {kUnauthenticated, "Unauthorized"};
    case 403:
      if (HasCause(body, kNamespaceTerminating)) return {kPermissionDenied, kNamespaceTerminating};
      if (absl::StrContains(message, "exceeded quota")) return {kPermissionDenied, kQuotaExceeded};
      return {kPermissionDenied, "Forbidden"};
    case 404:
      // Only an answer that names the object shows it to be absent. A wrong URL gives 404 too.
      if (reason != kube::kNotFound || StringAt(body, "details", "name").empty()) {
        return {kFailedPrecondition, kUnknownResource};
      }
      return {absl::StatusCode::kNotFound, kube::kNotFound};
    case 409:
      if (reason == kube::kAlreadyExists) return {absl::StatusCode::kAlreadyExists, reason};
      return {kAborted, kConflict};
    case 429:
      return {kResourceExhausted, "TooManyRequests"};
    default:
      // A server-side apply answers 500 to a misspelt or mistyped field.
      if (absl::StrContains(message, "failed to create typed patch object")) {
        return {kInvalidArgument, kInvalid};
      }
      return {http_status >= 500 ? kUnavailable : kUnknown, reason};
  }
}

// The path in `unknown field "x"` or `.x: field not declared in schema`.
std::string UnknownField(std::string_view message) {
  constexpr std::string_view kStrict = "unknown field \"";
  if (const size_t start = message.find(kStrict); start != std::string_view::npos) {
    message.remove_prefix(start + kStrict.size());
    return std::string(message.substr(0, message.find('"')));
  }
  const size_t end = message.find(": field not declared in schema");
  if (end == std::string_view::npos) return "";
  message = message.substr(0, end);
  return std::string(message.substr(message.find_last_of(" \n") + 1));
}

std::string ScrubbedMessage(int http_status, std::string_view reason, const Json& body) {
  std::string message = absl::StrCat("the API server answered ", http_status, " ", reason);
  if (const Json& absent = At(body, "details"); http_status == 404 && absent.contains("name")) {
    absl::StrAppend(&message, " for ", StringAt(absent, "kind"), "/", StringAt(absent, "name"));
  }
  for (const Json& cause : At(body, "details", "causes")) {
    if (const std::string& field = StringAt(cause, "field"); !field.empty()) {
      absl::StrAppend(&message, "; ", field, ": ", StringAt(cause, "reason"));
    }
  }
  if (const std::string field = UnknownField(StringAt(body, "message")); !field.empty()) {
    absl::StrAppend(&message, "; unknown field ", field);
  }
  if (std::string verb, resource;
      http_status == 403 &&
      RE2::PartialMatch(StringAt(body, "message"), *kRefusedRight, &verb, &resource)) {
    absl::StrAppend(&message, "; this account cannot ", verb, " resource \"", resource, "\"");
  }
  return message;
}

}  // namespace

absl::Status DecodeError(int http_status, const Json& body, bool confidential) {
  static const Json foreign;
  const Json& answer = StringAt(body, "kind") == "Status" ? body : foreign;
  const auto [code, reason] = Classify(http_status, answer);
  const std::string& message = StringAt(answer, "message");
  absl::Status status(code, Abbreviate(confidential || message.empty()
                                           ? ScrubbedMessage(http_status, reason, answer)
                                           : message,
                                       kMaxMessageBytes));
  Json causes = Json::array();
  for (const Json& cause : At(answer, "details", "causes")) {
    causes.push_back({{"reason", StringAt(cause, "reason")},
                      {"field", StringAt(cause, "field")},
                      {"message", confidential ? "" : StringAt(cause, "message")}});
  }
  const std::string details = DumpJson({{"code", http_status}, {"causes", causes}});
  status.SetPayload(kPayload, absl::Cord(details));
  return WithReason(status, reason);
}

std::string MissingRight(const absl::Status& status) {
  std::string verb;
  std::string resource;
  const bool is_refused = absl::IsPermissionDenied(status) &&
                          RE2::PartialMatch(status.message(), *kRefusedRight, &verb, &resource);
  return is_refused ? absl::StrCat(verb, " ", resource) : "";
}

std::optional<ApiError> ApiErrorOf(const absl::Status& status) {
  const std::optional<absl::Cord> payload = status.GetPayload(kPayload);
  if (!payload) return std::nullopt;
  const Json details = ParseJson(std::string(*payload)).value_or(Json());
  ApiError error{.http_status = static_cast<int>(IntAt(details, "code").value_or(0))};
  for (const Json& cause : At(details, "causes")) {
    error.causes.push_back(
        {StringAt(cause, "reason"), StringAt(cause, "field"), StringAt(cause, "message")});
  }
  return error;
}

}  // namespace lockstep::kube
