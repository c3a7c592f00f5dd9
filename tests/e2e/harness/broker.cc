#include "tests/e2e/harness/broker.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "lib/base/text.h"
#include "tests/e2e/harness/command.h"
#include "tests/e2e/harness/wait.h"

namespace lockstep::e2e {
namespace {

constexpr const char* kLogIn = R"(
import amqp, json, sys
try:
    with amqp.Connection(**json.load(sys.stdin)):
        print("in")
except (amqp.AccessRefused, amqp.NotAllowed):
    print("refused")
)";

void Check(const http::Response& response, std::string_view path) {
  if (response.status >= 300) {
    throw Failure(
        absl::StrCat("the broker answers ", response.status, " for ", path, ": ", response.body));
  }
}

}  // namespace

Broker::Broker(const Json& facts)
    : address(StringAt(facts, "address")),
      management_url(StringAt(facts, "management_url")),
      username(StringAt(facts, "username")),
      password(StringAt(facts, "password")),
      tls_address(StringAt(facts, "tls_address")),
      tls_management_url(StringAt(facts, "tls_management_url")),
      ca_file(StringAt(facts, "ca_file")) {}

http::Response Broker::Call(std::string_view method, std::string_view path,
                            const Json& body) const {
  absl::StatusOr<http::Response> response = client_->Send(
      {}, {.method = std::string(method),
           .url = absl::StrCat(management_url, "/api/", path),
           .headers = {{"Authorization", "Basic " + absl::Base64Escape(username + ":" + password)},
                       {"Content-Type", "application/json"}},
           .body = body.is_null() ? "" : DumpJson(body)});
  if (!response.ok()) throw Failure("calling the broker: " + response.status().ToString());
  return *std::move(response);
}

Json Broker::Get(std::string_view path) const {
  const http::Response response = Call("GET", path);
  if (response.status == 404) return nullptr;
  Check(response, path);
  return Json::parse(response.body);
}

void Broker::Put(std::string_view path, const Json& body) const {
  Check(Call("PUT", path, body), path);
}

void Broker::Delete(std::string_view path) const {
  if (const http::Response response = Call("DELETE", path); response.status != 404) {
    Check(response, path);
  }
}

std::set<std::string> Broker::Users() const {
  std::set<std::string> names;
  for (const Json& user : Get("users")) names.insert(StringAt(user, "name"));
  names.erase(username);
  return names;
}

std::multiset<std::string> Broker::ConnectedUsers() const {
  std::multiset<std::string> names;
  for (const Json& connection : Get("connections?disable_stats=true")) {
    names.insert(StringAt(connection, "user"));
  }
  return names;
}

bool Broker::CanLogIn(const std::string& user, const std::string& user_password,
                      const std::string& vhost) const {
  const Json login = {
      {"host", address}, {"userid", user}, {"password", user_password}, {"virtual_host", vhost}};
  return RunCommand({"python", "-c", kLogIn}, {.input = DumpJson(login)}).Checked() == "in\n";
}

void Broker::Clear() const {
  if (const std::set<std::string> users = Users(); !users.empty()) {
    Check(Call("POST", "users/bulk-delete", {{"users", users}}), "users/bulk-delete");
  }
  for (const Json& vhost : Get("vhosts?disable_stats=true")) {
    if (const std::string& name = StringAt(vhost, "name"); name != "/") {
      Delete("vhosts/" + UrlEncode(name));
    }
  }
}

}  // namespace lockstep::e2e
