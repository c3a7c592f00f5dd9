#include "services/amqp/validate.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "lib/base/text.h"
#include "lib/http/endpoint.h"
#include "lib/rpc/batch.h"
#include "services/amqp/account.h"
#include "services/amqp/reasons.h"

namespace lockstep::amqp {
namespace {

// AMQP sends vhosts and exchanges with a one-byte length, and RabbitMQ keeps tags as Erlang atoms.
constexpr size_t kMaxShortString = 255;
// Encoded, a name this long still fits the management API's request line.
constexpr size_t kMaxUsername = 1000;
// RabbitMQ stores longer passwords, but then refuses the login.
constexpr size_t kMaxPassword = 1000;
constexpr size_t kMaxPattern = 8192;
// Each is repeated, with the login, in every credential.
constexpr int kMaxHosts = 64;
constexpr int kMaxBatch = 20'000;

// Why `name` cannot be one segment of a management URL, or empty if it can.
std::string SegmentProblem(std::string_view name, size_t max_bytes) {
  if (name.empty()) return "it is empty";
  if (name.size() > max_bytes) return absl::StrCat("it is longer than ", max_bytes, " bytes");
  if (name == "." || name == "..") return "RabbitMQ takes it for a step in a path";
  if (absl::StrContains(name, '\0')) return "it holds a NUL character";
  if (!IsUtf8(name)) return "it is not UTF-8";
  return "";
}

// RabbitMQ compiles patterns with PCRE, as bytes.
absl::Status ValidatePattern(std::string_view right, const std::string& pattern) {
  if (pattern.empty() || pattern == ".*") return absl::OkStatus();
  if (pattern.size() > kMaxPattern) {
    return Invalid(kInvalidPermissions, "the ", right, " pattern is longer than ", kMaxPattern,
                   " bytes");
  }
  int error = 0;
  PCRE2_SIZE offset = 0;
  if (pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                                       0, &error, &offset, nullptr)) {
    pcre2_code_free(code);
    return absl::OkStatus();
  }
  std::array<PCRE2_UCHAR, 256> why{};
  pcre2_get_error_message(error, why.data(), why.size());
  return Invalid(kInvalidPermissions, "the ", right, " pattern ", Quoted(pattern),
                 " is not a regular expression: ", reinterpret_cast<const char*>(why.data()));
}

absl::Status ValidateGrants(const v1::Vhost& vhost) {
  RETURN_IF_ERROR(ValidatePattern("configure", vhost.permissions().configure()));
  RETURN_IF_ERROR(ValidatePattern("write", vhost.permissions().write()));
  RETURN_IF_ERROR(ValidatePattern("read", vhost.permissions().read()));
  absl::flat_hash_set<std::string_view> exchanges;
  for (const v1::TopicPermissions& topic : vhost.topic_permissions()) {
    std::string problem = SegmentProblem(topic.exchange(), kMaxShortString);
    if (!exchanges.insert(topic.exchange()).second) problem = "it is listed twice";
    if (!problem.empty()) {
      return Invalid(kInvalidPermissions, "exchange ", Quoted(topic.exchange()),
                     " cannot be used: ", problem);
    }
    RETURN_IF_ERROR(ValidatePattern("topic write", topic.write()));
    RETURN_IF_ERROR(ValidatePattern("topic read", topic.read()));
  }
  return absl::OkStatus();
}

absl::Status ValidateTag(std::string_view tag) {
  const auto plain = [](char c) { return absl::ascii_isgraph(c) && c != ','; };
  if (tag.empty() || tag.size() > kMaxShortString || !std::ranges::all_of(tag, plain)) {
    return Invalid(kInvalidTag, "tag ", Quoted(tag), " must be 1 to ", kMaxShortString,
                   " ASCII characters, without spaces or commas");
  }
  if (tag.starts_with(kTagPrefix)) {
    return Invalid(kInvalidTag, "tags that start with ", kTagPrefix,
                   " are kept for marking owners");
  }
  if (tag == "protected") {
    return Invalid(kInvalidTag, "RabbitMQ refuses to change or delete a user tagged protected");
  }
  return absl::OkStatus();
}

bool Grants(const google::protobuf::RepeatedPtrField<std::string>& list, std::string_view item) {
  return std::ranges::any_of(list,
                             [&](const auto& entry) { return entry == "*" || entry == item; });
}

}  // namespace

std::string Quoted(std::string_view name) {
  return absl::StrCat("\"", absl::Utf8SafeCEscape(Abbreviate(name, 100)), "\"");
}

absl::Status CheckBatchSize(int items) { return rpc::CheckBatchSize(items, kMaxBatch); }

absl::Status ValidateUsername(std::string_view username) {
  std::string problem = SegmentProblem(username, kMaxUsername);
  if (username == "bulk-delete" || username == "without-permissions") {
    problem = "the management API uses that word in its own paths";
  }
  if (problem.empty()) return absl::OkStatus();
  return Invalid(kInvalidUsername, "username ", Quoted(username), " cannot be used: ", problem);
}

absl::Status ValidateVhostName(std::string_view name) {
  const std::string problem = SegmentProblem(name, kMaxShortString);
  if (problem.empty()) return absl::OkStatus();
  return Invalid(kInvalidVhost, "vhost ", Quoted(name), " cannot be used: ", problem);
}

absl::Status ValidatePassword(std::string_view password) {
  if (password.empty() || password.size() > kMaxPassword || absl::StrContains(password, '\0') ||
      !IsUtf8(password)) {
    return Invalid(kInvalidPassword, "the password must be 1 to ", kMaxPassword,
                   " bytes of UTF-8, without NUL characters");
  }
  return absl::OkStatus();
}

absl::Status ValidateOwner(const v1::Owner& owner) {
  if (!owner.installation().empty() && !owner.name().empty()) return absl::OkStatus();
  return Invalid(kInvalidRequest, "the owner needs an installation and a name");
}

absl::StatusOr<v1::Rights> ResolveRights(const v1::Rights& rights) {
  v1::Rights resolved = rights;
  if (resolved.vhosts().empty()) resolved.add_vhosts()->set_name("/");
  absl::flat_hash_set<std::string_view> names;
  for (v1::Vhost& vhost : *resolved.mutable_vhosts()) {
    RETURN_IF_ERROR(ValidateVhostName(vhost.name()));
    if (!names.insert(vhost.name()).second) {
      return Invalid(kInvalidVhost, "vhost ", Quoted(vhost.name()),
                     " cannot be used: it is listed twice");
    }
    if (!vhost.has_permissions()) {
      vhost.mutable_permissions()->set_configure(".*");
      vhost.mutable_permissions()->set_write(".*");
      vhost.mutable_permissions()->set_read(".*");
    }
    if (const absl::Status status = ValidateGrants(vhost); !status.ok()) {
      return WithContext(status, "vhost " + Quoted(vhost.name()));
    }
  }
  for (const std::string& tag : resolved.tags()) RETURN_IF_ERROR(ValidateTag(tag));
  if (resolved.max_connections() < 0 || resolved.max_channels() < 0) {
    return Invalid(kInvalidLimit, "a limit cannot be negative; leave it out for no limit");
  }
  return resolved;
}

absl::StatusOr<std::string> ApiUrl(const v1::Management& management) {
  // The URL is not quoted, since a mistaken one may hold a password.
  std::string_view rest = management.url();
  if (!absl::ConsumePrefix(&rest, "https://") && !absl::ConsumePrefix(&rest, "http://")) {
    return Invalid(http::kInvalidAddress, "the management URL must start with http:// or https://");
  }
  const std::string_view authority = rest.substr(0, rest.find('/'));
  if (authority.empty() || absl::StrContains(authority, '@') ||
      rest.find_first_of("?#") != std::string_view::npos ||
      !std::ranges::all_of(rest, absl::ascii_isgraph)) {
    return Invalid(http::kInvalidAddress,
                   "the management URL needs a host, and may hold no credentials, query, fragment "
                   "or space");
  }
  std::string_view url = management.url();
  while (url.ends_with('/')) url.remove_suffix(1);
  return absl::StrCat(url, "/api/");
}

absl::StatusOr<std::vector<HostPort>> ParseHosts(const v1::Listeners& listeners) {
  const auto in_host = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains(".-_:", c);
  };
  if (listeners.hosts_size() > kMaxHosts) {
    return Invalid(http::kInvalidAddress, "there may be at most ", kMaxHosts, " AMQP hosts");
  }
  std::vector<HostPort> hosts;
  for (const std::string& text : listeners.hosts()) {
    const absl::StatusOr<HostPort> host = ParseHostPort(text);
    if (!host.ok() || host->host.empty() || host->port == 0 ||
        !std::ranges::all_of(host->host, in_host)) {
      return Invalid(http::kInvalidAddress, "AMQP host ", hosts.size() + 1, " is not HOST:PORT");
    }
    hosts.push_back(*host);
  }
  if (hosts.empty()) return Invalid(http::kInvalidAddress, "at least one AMQP host is needed");
  return hosts;
}

absl::Status CheckAllowed(const v1::Policy& policy, std::string_view ns, const v1::Rights& rights) {
  const auto not_listed = [](std::string_view kind, std::string_view item) {
    return Refused(kNotAllowed, kind, " ", Quoted(item), " is not in the server's allow.", kind,
                   "s");
  };
  if (ns != policy.home_namespace()) {
    if (!Grants(policy.namespaces(), ns)) return not_listed("namespace", ns);
    for (const v1::Vhost& vhost : rights.vhosts()) {
      if (!Grants(policy.vhosts(), vhost.name())) return not_listed("vhost", vhost.name());
    }
  }
  for (const std::string& tag : rights.tags()) {
    if (!Grants(policy.tags(), tag)) return not_listed("tag", tag);
  }
  return absl::OkStatus();
}

absl::Status CheckMayAdopt(const v1::Policy& policy, std::string_view username) {
  if (Grants(policy.adopt(), username)) return absl::OkStatus();
  return Refused(kNotAllowed, "user ", Quoted(username), " is not in the server's allow.adopt");
}

}  // namespace lockstep::amqp
