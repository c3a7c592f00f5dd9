// A broker's management API, as its administrator. Thread-safe.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "lib/base/json.h"
#include "lib/http/client.h"

namespace lockstep::e2e {

class Broker {
 public:
  // `facts` is the broker's entry in sandbox.json.
  explicit Broker(const Json& facts);

  // `path` follows "/api/", with its segments already encoded. Any HTTP status is returned.
  http::Response Call(std::string_view method, std::string_view path, const Json& body = {}) const;
  // Null for 404. These three throw for other errors.
  Json Get(std::string_view path) const;
  void Put(std::string_view path, const Json& body = Json::object()) const;
  void Delete(std::string_view path) const;

  // Without the administrator.
  std::set<std::string> Users() const;
  std::multiset<std::string> ConnectedUsers() const;

  // Whether py-amqp can log in.
  bool CanLogIn(const std::string& user, const std::string& user_password,
                const std::string& vhost = "/") const;

  // Removes every user but the administrator, and every vhost but "/".
  void Clear() const;

  // Host and port for AMQP.
  std::string address;
  std::string management_url;
  std::string username;
  std::string password;
  // Empty for a broker without TLS.
  std::string tls_address;
  std::string tls_management_url;
  std::string ca_file;

 private:
  std::shared_ptr<http::Client> client_ = std::make_shared<http::Client>();
};

}  // namespace lockstep::e2e
