#include "services/amqp/management.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "lib/base/crypto.h"
#include "lib/base/parallel.h"
#include "lib/base/text.h"
#include "lib/base/time.h"
#include "lib/process/metrics.h"
#include "lib/rpc/load.h"
#include "lib/rpc/weight.h"
#include "services/amqp/reasons.h"
#include "services/amqp/validate.h"

namespace lockstep::amqp {
namespace {

constexpr absl::Duration kRequestTimeout = absl::Seconds(15);
// A healthy broker lists connections in milliseconds. One with a frozen node takes 20 seconds, and
// then leaves that node's connections out.
constexpr absl::Duration kPrompt = absl::Seconds(3);
// From this many users on, one list of all connections is cheaper than one for each.
constexpr size_t kListAllConnectionsFrom = 64;

// The size, and the weight, of a reply about one user. Many of those are read at once.
constexpr size_t kMaxSingleReply = size_t{8} << 20;

const metrics::Counter kRequests("lockstep_broker_requests_total",
                                 "Management API requests, by HTTP status or transport error.");
const metrics::Timer kDuration("lockstep_broker_request_seconds",
                               "Time that management API requests took.");

absl::Status NotManagementApi(std::string_view what) {
  return Refused(kNotManagementApi, "the management URL ", what,
                 "; it should be the address of RabbitMQ's management UI, without /api");
}

absl::Status MakeRoomFor(const http::Response& response, bool whole_broker) {
  const size_t weight = rpc::WeightOfText(response.body);
  if (whole_broker) return rpc::Hold(weight);
  if (weight <= kMaxSingleReply) return absl::OkStatus();
  return WithReason(absl::OutOfRangeError("management API: the reply has too many values"),
                    http::kResponseTooLarge);
}

// Whether it blames the request. A proxy answers 408 when it has only lost patience.
bool IsRefusal(const http::Response& response) {
  return response.status / 100 == 4 && response.status != 408;
}

// The error that a reply other than the expected ones stands for.
absl::Status ErrorOf(const http::Response& response) {
  if (response.status == 401) {
    const Json body = ParseJson(response.body).value_or(Json());
    const std::string& why = StringAt(body, "reason");
    if (why == "Not management user" || why == "Not administrator user") {
      return Refused(kNotAdministrator, "the management account lacks the administrator tag");
    }
    return Refused(kAdminLoginRefused,
                   "the broker refused the management account's username or password");
  }
  if (response.status / 100 == 3) return NotManagementApi("redirects, which is never followed");
  if (IsRefusal(response)) {
    return Refused(kBrokerRefused, "the broker refused with HTTP ", response.status,
                   "; its log says why");
  }
  return WithReason(
      absl::UnavailableError(absl::StrCat("the broker answered HTTP ", response.status)),
      kBrokerError);
}

// A proxy's 404 says nothing about the broker.
bool SaysAbsent(const http::Response& response) {
  return response.status == 404 &&
         StringAt(ParseJson(response.body).value_or(Json()), "error") == "Object Not Found";
}

std::set<std::string> ParseTags(const Json& user) {
  const Json& tags = At(user, "tags");
  if (tags.is_string()) return absl::StrSplit(AsString(tags), ',', absl::SkipEmpty());
  const std::vector<std::string> list = AsStrings(tags);
  return {list.begin(), list.end()};
}

// RabbitMQ 4.4 leaves the hash out, and only says whether there is one.
std::optional<PasswordHash> ParsePasswordHash(const Json& user) {
  const bool is_hidden =
      !At(user, "password_hash").is_string() && BoolAt(user, "has_password") != false;
  if (is_hidden) return std::nullopt;
  return PasswordHash{StringAt(user, "password_hash"), StringAt(user, "hashing_algorithm")};
}

std::map<std::string, int64_t> ParseLimits(const Json& given,
                                           std::initializer_list<const char*> names) {
  std::map<std::string, int64_t> limits;
  for (const char* name : names) {
    // A negative limit is none.
    if (const int64_t limit = IntAt(given, name).value_or(-1); limit >= 0) limits[name] = limit;
  }
  return limits;
}

Account ParseAccount(const Json& user) {
  return {.password = ParsePasswordHash(user),
          .tags = ParseTags(user),
          .limits = ParseLimits(At(user, "limits"), {"max-connections", "max-channels"})};
}

Patterns ParsePatterns(const Json& entry) {
  return {StringAt(entry, "configure"), StringAt(entry, "write"), StringAt(entry, "read")};
}

v1::Connection ParseConnection(const Json& entry) {
  v1::Connection connection;
  connection.set_name(StringAt(entry, "name"));
  connection.set_vhost(StringAt(entry, "vhost"));
  connection.set_node(StringAt(entry, "node"));
  return connection;
}

}  // namespace

http::Route RouteFor(const v1::Trust& trust) {
  return {.tls = {.ca_pem = trust.ca_pem(), .server_name = trust.server_name()},
          .refuse_link_local = true};
}

Management::Management(std::shared_ptr<Link> link, std::string url, const v1::Management& config,
                       Budget budget)
    : link_(std::move(link)),
      url_(std::move(url)),
      authorization_("Basic " + absl::Base64Escape(config.username() + ":" + config.password())),
      route_(RouteFor(config.trust())),
      budget_(std::move(budget)) {}

absl::StatusOr<std::unique_ptr<Management>> Management::Open(const v1::Management& config,
                                                             const Access& access) {
  ASSIGN_OR_RETURN(const std::string url, ApiUrl(config));
  if (config.username().empty() || absl::StrContains(config.username(), ':')) {
    return Invalid(kInvalidRequest, "the management account needs a username without a colon");
  }
  std::unique_ptr<Management> management(
      new Management(access.links.To(url), url, config, access.budget));
  RETURN_IF_ERROR(management->CheckAccount());
  return management;
}

absl::Status Management::CheckAccount() {
  ASSIGN_OR_RETURN(const http::Response response, Send({.path = "whoami"}));
  if (IsRefusal(response) && response.status != 401) {
    return NotManagementApi(absl::StrCat("answers HTTP ", response.status));
  }
  if (response.status != 200) return ErrorOf(response);
  const Json self = ParseJson(response.body).value_or(Json());
  if (!At(self, "name").is_string() || At(self, "tags").is_null()) {
    return NotManagementApi("answers, but not as RabbitMQ does");
  }
  if (!ParseTags(self).contains("administrator")) {
    return Refused(kNotAdministrator, "the management account lacks the administrator tag");
  }
  return absl::OkStatus();
}

absl::StatusOr<http::Response> Management::Send(const Call& call) {
  if (!link_->slots.try_acquire_until(absl::ToChronoTime(budget_.deadline))) {
    return WithReason(absl::DeadlineExceededError("the management API is too slow for this load"),
                      http::kTimedOut);
  }
  const absl::Cleanup release = [this] { link_->slots.release(); };
  {
    const absl::MutexLock lock(mu_);
    RETURN_IF_ERROR(outage_);
  }
  RETURN_IF_ERROR(link_->throttle.Check(MonotonicClock().TimeNow()));
  if (budget_.cancelled()) return absl::CancelledError("the caller has gone");

  http::Request request{
      .method = call.method,
      .url = url_ + call.path,
      .headers = {{"Authorization", authorization_.Reveal()}, {"Content-Type", "application/json"}},
      .body = call.body,
      .timeout =
          std::min(call.prompt_within.value_or(kRequestTimeout), budget_.deadline - absl::Now())};
  if (!call.whole_broker) request.max_response_bytes = kMaxSingleReply;
  if (call.precondition != Write::Precondition::kNone) {
    request.headers.emplace_back(
        call.precondition == Write::Precondition::kAbsent ? "If-None-Match" : "If-Match", "*");
  }
  const absl::Time start = MonotonicClock().TimeNow();
  absl::StatusOr<http::Response> response = link_->client.Send(route_, request);

  metrics::Labels labels = {{"method", call.method},
                            {"resource", call.path.substr(0, call.path.find_first_of("/?"))}};
  kDuration.Observe(labels, MonotonicClock().TimeNow() - start);
  labels["code"] =
      response.ok() ? absl::StrCat(response->status) : ReasonOf(response.status(), "Error");
  kRequests.Add(labels);
  if (response.ok()) {
    RETURN_IF_ERROR(link_->throttle.Observe(*response, MonotonicClock().TimeNow()));
    RETURN_IF_ERROR(MakeRoomFor(*response, call.whole_broker));
    return response;
  }

  absl::Status error = WithContext(response.status(), "management API");
  const absl::MutexLock lock(mu_);
  if (!call.prompt_within.has_value() && ReasonOf(error) != http::kConnectionLost) outage_ = error;
  return error;
}

absl::StatusOr<Json> Management::Get(const Call& call) {
  ASSIGN_OR_RETURN(const http::Response response, Send(call));
  if (SaysAbsent(response)) return Json();
  if (response.status != 200) return ErrorOf(response);
  Json body = ParseJson(response.body).value_or(Json());
  if (!body.is_structured()) return NotManagementApi("answers, but not with JSON");
  return body;
}

absl::StatusOr<Json> Management::GetList(const Call& call) {
  ASSIGN_OR_RETURN(Json list, Get(call));
  if (!list.is_array()) {
    return WithReason(absl::UnavailableError("the broker did not answer with a list"),
                      kBrokerError);
  }
  return list;
}

absl::StatusOr<std::string> Management::Version() {
  ASSIGN_OR_RETURN(const Json overview,
                   Get({.path = "overview?columns=rabbitmq_version&disable_stats=true"}));
  return Abbreviate(StringAt(overview, "rabbitmq_version"), 64);
}

absl::Status Management::ReadRights(const std::string& prefix, Accounts& accounts) {
  ASSIGN_OR_RETURN(const Json permissions,
                   GetList({.path = prefix + "permissions", .whole_broker = prefix.empty()}));
  for (const Json& entry : permissions) {
    if (const auto account = accounts.find(StringAt(entry, "user")); account != accounts.end()) {
      account->second.permissions[StringAt(entry, "vhost")] = ParsePatterns(entry);
    }
  }
  ASSIGN_OR_RETURN(const Json topics,
                   GetList({.path = prefix + "topic-permissions", .whole_broker = prefix.empty()}));
  for (const Json& entry : topics) {
    if (const auto account = accounts.find(StringAt(entry, "user")); account != accounts.end()) {
      account->second.topics[{StringAt(entry, "vhost"), StringAt(entry, "exchange")}] =
          ParsePatterns(entry);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Accounts> Management::ReadAll() {
  ASSIGN_OR_RETURN(const Json users, GetList({.path = "users", .whole_broker = true}));
  Accounts accounts;
  accounts.reserve(users.size());
  for (const Json& user : users) accounts.emplace(StringAt(user, "name"), ParseAccount(user));
  RETURN_IF_ERROR(ReadRights("", accounts));
  return accounts;
}

absl::StatusOr<std::string> Management::DigestOfAll() {
  std::string digests;
  for (const std::string path : {"users", "permissions", "topic-permissions"}) {
    ASSIGN_OR_RETURN(const http::Response response, Send({.path = path, .whole_broker = true}));
    if (response.status != 200) return ErrorOf(response);
    if (path == "users" && !absl::StrContains(response.body, R"("password_hash":")")) return "";
    digests += Sha256(response.body);
  }
  return absl::BytesToHexString(Sha256(digests));
}

absl::StatusOr<std::optional<Account>> Management::ReadOne(const std::string& username,
                                                           bool with_rights) {
  const std::string path = "users/" + UrlEncode(username);
  ASSIGN_OR_RETURN(const Json user, Get({.path = path}));
  if (user.is_null()) return std::nullopt;
  if (StringAt(user, "name") != username) return NotManagementApi("alters the names in paths");
  Accounts one = {{username, ParseAccount(user)}};
  if (with_rights) RETURN_IF_ERROR(ReadRights(path + "/", one));
  return std::move(one.begin()->second);
}

absl::StatusOr<Accounts> Management::Read(const std::vector<std::string>& usernames) {
  std::vector<absl::StatusOr<std::optional<Account>>> found(usernames.size());
  ParallelFor(usernames.size(), kBrokerConcurrency,
              [&](size_t i) { found[i] = ReadOne(usernames[i], /*with_rights=*/true); });
  Accounts accounts;
  for (size_t i = 0; i < usernames.size(); ++i) {
    ASSIGN_OR_RETURN(std::optional<Account> account, std::move(found[i]));
    if (account.has_value()) accounts.emplace(usernames[i], *std::move(account));
  }
  return accounts;
}

absl::StatusOr<PasswordHashes> Management::ExportPasswordHashes() {
  ASSIGN_OR_RETURN(const Json definitions, Get({.path = "definitions?columns=users",
                                                .prompt_within = kRequestTimeout,
                                                .whole_broker = true}));
  PasswordHashes hashes;
  for (const Json& user : At(definitions, "users")) {
    if (auto hash = ParsePasswordHash(user))
      hashes.emplace(StringAt(user, "name"), *std::move(hash));
  }
  return hashes;
}

std::vector<absl::StatusOr<ConnectionList>> Management::Connections(
    const std::vector<std::string>& usernames) {
  std::vector<absl::StatusOr<ConnectionList>> results(usernames.size());
  // These two paths show a new connection at once. The others lag by seconds.
  const auto read = [&](const std::string& path, size_t first, size_t count) {
    const absl::StatusOr<Json> list =
        GetList({.path = path, .prompt_within = kPrompt, .whole_broker = count > 1});
    if (!list.ok()) {
      std::fill_n(&results[first], count, WithContext(list.status(), "listing connections"));
      return;
    }
    absl::flat_hash_map<std::string_view, ConnectionList> by_user;
    for (const Json& entry : *list) {
      by_user[count == 1 ? usernames[first] : StringAt(entry, "user")].push_back(
          ParseConnection(entry));
    }
    for (size_t i = first; i < first + count; ++i) results[i] = by_user[usernames[i]];
  };
  if (usernames.size() >= kListAllConnectionsFrom) {
    read("connections?disable_stats=true", 0, usernames.size());
  } else {
    ParallelFor(usernames.size(), kBrokerConcurrency,
                [&](size_t i) { read("connections/username/" + UrlEncode(usernames[i]), i, 1); });
  }
  return results;
}

void Management::CompareWithStatistics(v1::Connection& connection) {
  if (connection.name().empty() || connection.node().empty()) return;
  // A node without the management agent has statistics of nothing, not even of itself. Its uptime
  // is sampled as often as its connections are. It is read first, so it is never the newer one.
  const absl::StatusOr<Json> node =
      Get({.path = "nodes/" + UrlEncode(connection.node()) + "?columns=uptime",
           .prompt_within = kPrompt});
  const std::optional<int64_t> uptime = node.ok() ? IntAt(*node, "uptime") : std::nullopt;
  if (!uptime.has_value()) return;
  const absl::StatusOr<Json> statistics =
      Get({.path = "connections/" + UrlEncode(connection.name()), .prompt_within = kPrompt});
  if (!statistics.ok() || !statistics->is_null()) return;
  connection.set_unconfirmed(true);
  connection.set_sampled_uptime_ms(*uptime);
}

absl::StatusOr<Vhosts> Management::ReadVhosts() {
  ASSIGN_OR_RETURN(
      const Json listed,
      GetList({.path = "vhosts?columns=name,description,tags,default_queue_type&disable_stats=true",
               .whole_broker = true}));
  Vhosts vhosts;
  for (const Json& vhost : listed) {
    vhosts[StringAt(vhost, "name")] = {.default_queue_type = StringAt(vhost, "default_queue_type"),
                                       .description = StringAt(vhost, "description"),
                                       .tags = ParseTags(vhost)};
  }
  ASSIGN_OR_RETURN(const Json limits, GetList({.path = "vhost-limits", .whole_broker = true}));
  for (const Json& entry : limits) {
    if (const auto vhost = vhosts.find(StringAt(entry, "vhost")); vhost != vhosts.end()) {
      vhost->second.limits = ParseLimits(At(entry, "value"), {"max-connections", "max-queues"});
    }
  }
  return vhosts;
}

absl::StatusOr<bool> Management::CreateVhost(const v1::VhostSettings& settings) {
  const std::string path = "vhosts/" + UrlEncode(settings.name());
  ASSIGN_OR_RETURN(const Json vhost, Get({.path = path + "?columns=name&disable_stats=true"}));
  if (!vhost.is_null()) return false;
  RETURN_IF_ERROR(ValidateVhostSettings(settings));
  for (const Write& write : WritesToMatch(settings, nullptr)) {
    const absl::Status status = Apply(write);
    if (absl::IsAborted(status)) return false;
    RETURN_IF_ERROR(status);
  }
  return true;
}

absl::Status Management::Apply(const Write& write) {
  const bool deletes = write.body.is_null();
  ASSIGN_OR_RETURN(const http::Response response, Send({.method = deletes ? "DELETE" : "PUT",
                                                        .path = write.path,
                                                        .body = deletes ? "" : DumpJson(write.body),
                                                        .precondition = write.precondition}));
  if (response.status == 201 || response.status == 204 || (deletes && SaysAbsent(response))) {
    return absl::OkStatus();
  }
  absl::Status error = ErrorOf(response);
  if (response.status == 412) {
    error = WithReason(absl::AbortedError("someone else created or deleted it"), kBrokerError);
  } else if (response.status == 400 && absl::StrContains(response.body, "invalid_regexp")) {
    error = Invalid(kInvalidPermissions, "this broker does not accept one of the patterns");
  }
  return WithContext(error, absl::StrCat(deletes ? "removing " : "writing ", write.what));
}

}  // namespace lockstep::amqp
